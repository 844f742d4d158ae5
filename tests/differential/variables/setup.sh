mkdir -p /etc/ansible/facts.d /srv/facts
printf '[DEFAULT]\nzone: a\n[main]\nTier = prod\n' >/etc/ansible/facts.d/site.fact
echo '{"ports": [1, 2]}' >/etc/ansible/facts.d/app.fact
printf '#!/bin/sh\necho 7\n' >/srv/facts/run.fact
chmod +x /srv/facts/run.fact
printf 'DISTRIB_ID=Lab\nDISTRIB_RELEASE=1.2\nDISTRIB_DESCRIPTION="A lab"\n' >/etc/lsb-release
