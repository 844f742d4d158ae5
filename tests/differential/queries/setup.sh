#!/bin/sh
mkdir -p /srv/tree/sub/deep /srv/tree/.secret /srv/elsewhere /etc/security/limits.d /out/temp
cd /srv/tree || exit
echo 'first line' >a.conf
printf 'one\nkey = 1\n' >b.txt
head -c 3000 /dev/zero >sub/large.bin
touch .hidden sub/deep/c.conf .secret/d.conf /srv/elsewhere/e.conf
touch -d '10 days ago' b.txt
chmod 600 b.txt
ln -s /srv/elsewhere link
touch -d 2020-01-01 /out/dated /out/kept
printf '# mine\nops soft nofile 100 # old\nops hard nofile 5000\n' >/etc/security/limits.conf
