# What removing a package would take along. FORMAT is deb or rpm. None of these changes the host.

# Root's rpm writes lock and index files even for a query, so it is first run as nobody.
as_nobody() { chroot --userspec=65534:65534 / "$@" 2>/dev/null || "$@"; }

# package_files FORMAT NAME: prints "KIND DIGEST PATH". KIND is `config` for what only a purge deletes.
package_files() {
    if [ "$1" = rpm ]; then
        # A ghost setting, such as docker-ce's daemon.json, has no content but the site's, and rpm deletes it.
        as_nobody rpm -q --qf '[%{FILEFLAGS:fflags}|%{FILEDIGESTS} %{FILENAMES}\n]' -- "$2" |
            sed -n -e 's/^[a-z]*c[a-z]*g[a-z]*|[0-9a-f]* /|00000000000000000000000000000000 /' \
                -e 's/^[a-z]*|\([0-9a-f]\{32,\} \)/file \1/p'
        return
    fi
    # Some packages list their settings among the other files too.
    {
        dpkg-query -W -f '${Conffiles}\n' "$2" |
            sed -n -e 's/ newconffile$/ 00000000000000000000000000000000/' -e 's|^ \(/.*\) \([0-9a-f]\{32\}\).*|config \2 \1|p'
        dpkg-query --control-show "$2" md5sums 2>/dev/null | sed 's|^\([0-9a-f]*\)  |file \1 /|'
    } | sort -s -u -t ' ' -k 3
}

# edited_files LISTING: prints the paths whose content is not the package's.
edited_files() {
    for tool in md5sum:32 sha256sum:64; do
        printf '%s\n' "$1" | sed -n "s/^[a-z]* \([0-9a-f]\{${tool#*:}\}\) /\1  /p" | "${tool%:*}" -c 2>/dev/null
    done | sed -n 's/: FAILED$//p' | while IFS= read -r path; do [ ! -e "$path" ] || printf '%s\n' "$path"; done
}

# handled_settings LISTING: prints what else shows someone's hand. A purge follows a link, and
# deletes an editor's backups along with a file.
handled_settings() {
    printf '%s\n' "$1" | sed -n 's/^config [^ ]* //p' | while IFS= read -r path; do
        case $(stat -c '%F %a %u %g' "$path" 2>/dev/null) in
            '' | regular*' 644 0 0' | regular*' 755 0 0') ;;
            *) printf '%s\n' "$path" ;;
        esac
        for backup in "$path"~* "$path"% "$path".bak "$path".dpkg-old "$path".dpkg-bak "${path%/*}/#${path##*/}#"; do
            [ ! -e "$backup" ] || printf '%s\n' "$backup"
        done
    done
}

# has_own_purge NAME: whether a purge runs more than debhelper's code for units and debconf. A
# package's own code may delete anything, as docker.io's deletes every volume.
has_own_purge() {
    helpers='installsystemd systemd_enable systemd_start installinit installdeb installdebconf'
    # runit's helper deletes the service's logs.
    [ -z "$(ls -A "/var/log/runit/$1" 2>/dev/null)" ] || return 0
    [ -x /lib/runit-helper/runit-helper ] || helpers="$helpers runit"
    script=$(dpkg-query --control-show "$1" postrm 2>/dev/null)
    for helper in $helpers; do
        script=$(printf '%s\n' "$script" | sed "/^# Automatically added by dh_$helper\(\/.*\)\{0,1\}\$/,/^# End automatically added section/d")
    done
    printf '%s\n' "$script" | grep -q '^[^#]*purge'
}

# wanted_packages FORMAT: prints those that someone asked for by name, and not only as a dependency.
wanted_packages() {
    if [ "$1" = deb ]; then
        apt-mark -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= showmanual
    elif [ -f /usr/lib/sysimage/libdnf5/packages.toml ]; then
        sed -n 's/^"\(.*\)\.[^.]*" *= *{.*reason *= *"User".*/\1/p' /usr/lib/sysimage/libdnf5/packages.toml
    elif command -v dnf >/dev/null; then
        # dnf writes to its history and to /var/tmp, so it gets a copy in a /var/tmp of its own.
        unshare -m sh -c 'mount --make-rslave / && mount -n -t tmpfs enlist /var/tmp &&
            cp /var/lib/dnf/history.sqlite* /var/tmp && chown -R 65534 /var/tmp && exec "$@"' sh \
            chroot --userspec=65534:65534 / dnf -q --noplugins --disablerepo='*' --setopt=persistdir=/var/tmp \
            repoquery --userinstalled --qf '%{name}\n'
    else
        grep -lsx user /var/lib/yum/yumdb/*/*/reason | sed 's|.*/[0-9a-f]*-\(.*\)-[^-]*-[^-]*-[^-]*/reason$|\1|'
    fi
}
