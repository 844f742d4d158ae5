# shellcheck shell=bash disable=SC2034,SC2153
# The parts of hosts that are newer than the machine. They follow recipe.sh with the packages of
# another suite, and are built on first use.

# What a scale-up may install.
NODE_PACKAGES=(
    dnsmasq containerd iptables-persistent conntrack socat ethtool ca-certificates curl gnupg chrony tree hello
    systemd-resolved firewalld nftables unattended-upgrades needrestart
)

build_debian_13() {
    SUITE=trixie
    MIRROR_PACKAGES=(
        '?essential' "${BASE_PACKAGES[@]}" "${PYTHON_PACKAGES[@]}" "${DNF_PACKAGES[@]}" "${SYSTEMD_PACKAGES[@]}"
        "${NODE_PACKAGES[@]}"
    )
    build_light_layers
    part systemd "$(built base)"
}

# OpenSSH 10, dnf 5, and sudo-rs and uutils in place of sudo and GNU's coreutils, as Ubuntu has them since 25.10.
# Its systemd refuses cgroup v1, so there are only light hosts.
build_sid() {
    SUITE=sid
    # sid merges /usr by itself, and has dropped the package that mmdebstrap's hook for that installs.
    BASE_PACKAGES=("${BASE_PACKAGES[@]/usr-is-merged/passwd}")
    # shellcheck disable=SC2317
    mmdebstrap() { command mmdebstrap "${@/#--hook-dir=*/--verbose}"; }
    DNF_PACKAGES=(dnf5 rpm)
    MIRROR_PACKAGES=(
        '?essential' "${BASE_PACKAGES[@]}" "${PYTHON_PACKAGES[@]}" "${DNF_PACKAGES[@]}" sudo-rs rust-coreutils
        tree hello curl socat
    )
    build_light_layers
    part rust_tools "$(built base)"
    part dnf5
}

# As on Fedora, it goes by the name dnf, and does not copy each package into a local repository.
build_dnf5() {
    mkdir -p root/usr/bin root/etc/dnf/libdnf5-plugins
    ln -s dnf5 root/usr/bin/dnf
    printf '[main]\nname = local\nenabled = false\n' >root/etc/dnf/libdnf5-plugins/local.conf
}

build_light_layers() {
    RIVAL_PACKAGES=()
    part mirror "$SUITE" "${MIRROR_PACKAGES[@]}"
    part base "$(built mirror)"
    part python "$(built base)"
    part dnf "$(built python)"
}

# The layer is made only of the two packages' files and links, so that it can lie on top of any other.
build_rust_tools() {
    local package
    for package in "$PARTS"/mirror/{sudo-rs,rust-coreutils}_*.deb; do dpkg-deb --extract "$package" root; done
    # shellcheck disable=SC2016
    overlay_run base '
        chmod 4755 /usr/lib/cargo/bin/sudo
        for program in /usr/lib/cargo/bin/{sudo,coreutils/*}; do
            if gnu=$(type -P "${program##*/}"); then ln -sf "$program" "$gnu"; fi
        done
        sudo --version | grep sudo-rs
        stat --version | grep uutils'
}

build_containerd_2() { part containerd_mirror; }

# Only containerd itself comes from sid. The runc there needs a newer libc.
build_containerd_mirror() {
    SUITE=sid download containerd
    find . -name '*.deb' ! -name 'containerd_*' -delete
    index_debs
}
