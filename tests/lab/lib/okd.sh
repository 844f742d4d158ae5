# shellcheck shell=bash disable=SC2034,SC2153
# Stand-ins for OKD 3.11: a master, and a host that passes for CentOS 7. docs/reference/tested.md says how far they go.

CENTOS_PACKAGES=(
    dnf rpm createrepo-c openssl network-manager dnsmasq docker.io containernetworking-plugins
    conntrack socat ethtool
)

cmd_okd() {
    (($# == 2)) || bad_usage
    cmd_cluster "$@"
    tar -C "$FILES/okd-master" --owner=0 --group=0 --mode=u=rwX,go=rX -c . | on_host tar -C / -x
    on_host /usr/lib/lab/make-okd </dev/null >"$HOST/okd.log" 2>&1 ||
        die "$NAME did not become an OKD master: $(tail -n 30 "$HOST/okd.log")"
}

cmd_centos() {
    open_lab "${1:-}"
    PARTS=$(readlink "$DIR/parts")
    (
        flock 9
        part centos "$(built systemd binaries)" "$(files_digest okd-rpm)" "${CENTOS_PACKAGES[@]}"
    ) 9>"$CACHE/centos.lock"
    ln -sfn "$PARTS/centos/repos" "$DIR/www/centos"
    LAYERS=(images centos systemd base) SEEDS=(every node full dnf centos)
    add_hosts full "${@:2}"
}

# One layer with all the software, out of which make-rpms then moves what a join must install.
build_centos() {
    install_layer systemd:base "${CENTOS_PACKAGES[@]}"
    cp -r "$FILES/okd-rpm" root/okd-rpm
    overlay_run systemd:base 'bash /okd-rpm/make-rpms'
    mv root/repos .
    rm -rf root/okd-rpm
}
