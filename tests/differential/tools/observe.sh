#!/bin/sh
# A path that is missing is an observation too.
set +e
crontab -l
crontab -u guest -l
list /etc/cron.d
ls -d /root/.local/lib/*/site-packages/*-info /usr/local/lib/python3*/dist-packages/*-info /srv/environment/lib/*/site-packages/*-info
for checkout in new tagged shallow behind edited frozen; do
    cd "/srv/$checkout" || exit
    echo "$checkout: $(git rev-parse HEAD) $(git rev-list --count HEAD) $(git config remote.origin.url) $(git status -sb)"
    cat file part/file 2>&1
done
git -C /srv/bare.git for-each-ref
tar -tf /srv/tagged.tar
getent passwd aging twin
getent shadow aging | cut -d: -f4-
find /home/aging -printf '%p %m %u\n' | sort
cut -d' ' -f1,3- /home/aging/.ssh/id_ed25519.pub
ssh-keygen -y -P 'open sesame' -f /home/aging/.ssh/id_ed25519 | cut -d' ' -f1
true
