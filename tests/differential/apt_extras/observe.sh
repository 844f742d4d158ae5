#!/bin/sh
# A path that is missing is an observation too.
set +e
dpkg-query -W -f '${Package} ${Version} ${db:Status-Abbrev}\n'
apt-mark showauto
list /out /etc/apt/sources.list.d /etc/apt/keyrings
find /etc/apt/trusted.gpg.d /var/cache/enlist -maxdepth 1 ! -name '*~' 2>&1 | sort
for keyring in /etc/apt/trusted.gpg /etc/apt/trusted.gpg.d/own.gpg; do
    gpg --show-keys --with-colons $keyring | grep ^fpr
done
debconf-get-selections | grep ^lab
true
