#!/bin/sh
systemctl stop firewalld
printf '[Service]\nExecStart=/bin/false\n' >/etc/systemd/system/broken.service
systemctl start broken || :
systemctl mask rsync.service
