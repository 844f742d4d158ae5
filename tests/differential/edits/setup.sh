#!/bin/sh
ln -s /bin/busybox /usr/local/bin/wget
cd /out || exit
printf 'k=1\r\nz\r\n' >crlf
printf 'a=1\nb=2\nc=3' >open
printf 'top\n# BEGIN old\nx\n# END old\nend\n' >marked
printf '# note\nloose=1\n[a]\n;off = 0\nmany = 1\nmany = 2\nkeep=1\n\n[old]\nx = 1\n[z]\ngone = 1\n' >c.ini
tar -cf /tmp/a.tar crlf
mkdir unpacked
