#!/bin/sh
list /out /etc/security/limits.conf /etc/security/limits.d /etc/timezone /home/guest/made
readlink /etc/localtime
stat -c '%n %Y' /out/dated /out/kept
find /root /home/ops -maxdepth 1 -name "*enlist*"
