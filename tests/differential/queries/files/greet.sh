#!/bin/sh
printf '%s|' "$PWD" "$@" >>/out/greeted
echo "hello $1"
