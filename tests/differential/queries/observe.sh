#!/bin/sh
list /out /etc/security/limits.conf /etc/security/limits.d /etc/timezone /home/guest/made
readlink /etc/localtime
stat -c '%n %Y' /out/dated /out/kept
ls -A /root /home/ops | grep enlist || :
