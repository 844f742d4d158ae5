# shellcheck shell=bash
# The parts in the cache. Each build_NAME runs in an empty folder of its own;
# a layer of a root file system leaves its files in ./root.

BASE_PACKAGES=(apt usr-is-merged mount openssh-server sudo iproute2 iptables procps busybox-static netbase mawk tzdata)
PYTHON_PACKAGES=(python3 python3-apt)
DNF_PACKAGES=(dnf rpm)
SYSTEMD_PACKAGES=(systemd systemd-sysv dbus kmod)
OTHER_PACKAGES=(
    dnsmasq containerd docker.io containernetworking-plugins iptables-persistent conntrack socat
    ethtool ca-certificates curl gnupg bind9-dnsutils chrony tree hello network-manager
    systemd-resolved firewalld nftables createrepo-c etcd-server tinyproxy docker-registry
)
# These conflict with some of the above, so apt resolves them apart.
RIVAL_PACKAGES=(resolvconf ufw)
MIRROR_PACKAGES=(
    '?essential' "${BASE_PACKAGES[@]}" "${PYTHON_PACKAGES[@]}" "${DNF_PACKAGES[@]}"
    "${SYSTEMD_PACKAGES[@]}" "${OTHER_PACKAGES[@]}"
)

build_all() {
    part mirror "$(</etc/os-release)" "${MIRROR_PACKAGES[@]}" "${RIVAL_PACKAGES[@]}"
    part base "$(built mirror)"
    part python "$(built base)"
    part dnf "$(built python)"
    part rpms "$(built dnf)" "$(files_digest rpm)"
    part systemd "$(built base)"
    part tower "$(built systemd)"
}

build_mirror() {
    download "${MIRROR_PACKAGES[*]}" "${RIVAL_PACKAGES[*]}"
    index_debs
}

build_base() {
    mmdebstrap --mode=root --variant=apt --include="${BASE_PACKAGES[*]}" \
        --hook-dir=/usr/share/mmdebstrap/hooks/merged-usr --aptopt='APT::Sandbox::User "root"' \
        --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/man/*' \
        --dpkgopt='path-exclude=/usr/share/locale/*' \
        '' root "deb [trusted=yes] copy:$PARTS/mirror ./"
    rm -f root/etc/ssh/ssh_host_* root/etc/apt/apt.conf.d/99mmdebstrap root/etc/{resolv.conf,hostname}
    # Without PAM, sshd refuses an account whose password field is "!".
    # shellcheck disable=SC2016
    chroot root sh -euc '
        usermod --password "*" root
        for user in ops guest asker; do useradd --create-home --shell /bin/bash --password "*" $user; done
        echo asker:lab-password | chpasswd --crypt-method SHA256'
}

build_python() { install_layer base "${PYTHON_PACKAGES[@]}"; }

build_dnf() { install_layer python:base "${DNF_PACKAGES[@]}"; }

build_systemd() {
    install_layer base "${SYSTEMD_PACKAGES[@]}"
    # Timers would write to a host that a test expects untouched. The others
    # reach for the machine's kernel, or only slow the boot.
    overlay_run base 'systemctl mask {apt-daily,apt-daily-upgrade,dpkg-db-backup,e2scrub_all,fstrim}.timer \
        systemd-tmpfiles-clean.timer getty.target systemd-journald-audit.socket \
        {dev-hugepages,sys-fs-fuse-connections}.mount proc-sys-fs-binfmt_misc.automount \
        {e2scrub_reap,ldconfig,systemd-{binfmt,pstore,update-done,journal-catalog-update}}.service'
}

build_tower() { install_layer systemd:base dnsmasq iptables-persistent bind9-dnsutils; }

build_rpms() {
    install_layer dnf:python:base createrepo-c
    cp -r "$FILES/rpm" root/specs
    overlay_run dnf:python:base '
        build() { rpmbuild -bb --define "_rpmdir /repo" --define "_buildhost lab" "$@"; }
        build --define "lab_version 1.0" /specs/lab-hello.spec
        build --define "lab_version 2.0" /specs/lab-hello.spec
        build /specs/lab-tool.spec /specs/lab-provider.spec
        createrepo_c /repo'
    mv root/repo/* .
    rm -rf root
}
