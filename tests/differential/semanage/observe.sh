#!/bin/sh
semanage export | grep -v -e ' -D$'
