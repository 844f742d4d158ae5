#!/bin/sh
cd /out || exit
mkdir -p deep/d gone/x
echo f >deep/d/f
chmod -R go= deep
for name in suid real was-file; do echo "$name" >"$name"; done
chmod 4755 suid
ln -s real link
ln -s real through
