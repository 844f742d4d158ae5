#!/bin/sh
systemctl show -p Id,ActiveState,UnitFileState fresh stale hidden
hostname
list /out /etc/hostname
