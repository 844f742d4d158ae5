#!/bin/sh
rpm -qa | sort
list /out
