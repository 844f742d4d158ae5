#!/bin/sh
ufw status verbose
grep -h '^### tuple' /etc/ufw/user.rules /etc/ufw/user6.rules
