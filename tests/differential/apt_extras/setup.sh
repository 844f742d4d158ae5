#!/bin/sh
mkdir -p /srv/www
cd /srv/www || exit
build() {
    mkdir -p "/tmp/$1/DEBIAN"
    printf '%s\n' "Package: $1" 'Version: 0.1' 'Architecture: all' 'Maintainer: Lab <lab@example.test>' \
        'Description: A test' ${2:+"Depends: $2"} >"/tmp/$1/DEBIAN/control"
    dpkg-deb --build "/tmp/$1" "$1.deb"
}
for package in hello tree orphan needed remote; do build $package; done
build leaving needed
dpkg -i hello.deb tree.deb orphan.deb needed.deb leaving.deb
apt-mark auto orphan needed
busybox wget -q http://198.18.0.1/kubernetes/v1.34/deb/Release.key
cp /usr/share/keyrings/debian-archive-bookworm-stable.gpg /tmp/stable.gpg
busybox httpd -p 127.0.0.1:8080 -h /srv/www >/dev/null 2>&1
apt-get update
