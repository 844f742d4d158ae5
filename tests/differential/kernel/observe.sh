#!/bin/sh
list /out /etc/sysctl.conf /etc/sysctl.d/own.conf /etc/fstab /etc/selinux/config /etc/modules-load.d /etc/modprobe.d /sys/module
sysctl net.ipv4.ip_default_ttl net.ipv4.ip_forward net.ipv4.tcp_retries2 net.ipv4.ip_local_port_range
grep ' /out' /proc/self/mounts
iptables -S
iptables -t nat -S
