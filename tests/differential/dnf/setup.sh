#!/bin/sh
# Ansible's `rpm_key` needs gpg, and its `dnf` a host that passes for Red Hat's.
apt-get update
apt-get install -y --no-install-recommends gpg
rm /etc/os-release /etc/debian_version
printf 'ID=centos\nNAME="CentOS Stream"\nID_LIKE="rhel fedora"\nVERSION_ID=9\n' >/etc/os-release
echo 'CentOS Stream release 9' >/etc/redhat-release
cd /tmp || exit
busybox wget -q http://198.18.0.1/rpm/noarch/lab-tool-1.0-1.noarch.rpm http://198.18.0.1/kubernetes/v1.34/deb/Release.key
printf '[old]\nname=Old\nbaseurl=http://198.18.0.1/rpm/\nenabled=0\n' >/etc/yum.repos.d/old.repo
