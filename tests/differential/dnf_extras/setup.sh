#!/bin/sh
# Ansible's `dnf` needs a host that passes for Red Hat's.
rm /etc/os-release /etc/debian_version
printf 'ID=centos\nNAME="CentOS Stream"\nID_LIKE="rhel fedora"\nVERSION_ID=9\n' >/etc/os-release
echo 'CentOS Stream release 9' >/etc/redhat-release
dnf -y install lab-hello-1.0 lab-provider
dnf -y mark remove lab-provider
