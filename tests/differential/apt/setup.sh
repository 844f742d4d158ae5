#!/bin/sh
cd /tmp || exit
for package in local stale hello; do
    mkdir -p "$package/DEBIAN"
    printf '%s\n' "Package: $package" 'Version: 0.1' 'Architecture: all' \
        'Maintainer: Lab <lab@example.test>' 'Description: A test' >"$package/DEBIAN/control"
    dpkg-deb --build "$package"
done
dpkg -i stale.deb hello.deb
echo 'deb [trusted=yes] http://198.18.0.1/old/ ./' >/etc/apt/sources.list.d/old.list
