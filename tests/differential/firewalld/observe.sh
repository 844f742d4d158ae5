#!/bin/sh
for zone in public internal; do
    firewall-cmd --zone $zone --list-all
    firewall-cmd --zone $zone --list-all --permanent
done
firewall-cmd --permanent --zone own --get-target
list /out /etc/timezone
readlink /etc/localtime
