#!/bin/sh
dpkg-query -W -f '${Package} ${Version} ${db:Status-Abbrev}\n'
apt-mark showauto
list /etc/apt/sources.list.d
