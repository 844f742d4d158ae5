#!/bin/sh
rpm -qa | sort
list /etc/yum.repos.d
