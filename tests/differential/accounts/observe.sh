#!/bin/sh
cd /etc || exit
grep -E '^(app|daemon2|old|guest|team|svc|stale|users)' passwd group
grep -E '^(app|daemon2|old|guest)' shadow | cut -d: -f1,2,4-
find /home /srv -maxdepth 1 -printf '%p %m %u:%g\n' | sort
list /out /home/app/.ssh
