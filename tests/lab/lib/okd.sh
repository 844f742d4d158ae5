# shellcheck shell=bash disable=SC2034,SC2153
# Stand-ins for OKD 3.11: a master, and a host that passes for CentOS 7. docs/reference/tested.md says how far they go.

CENTOS_PACKAGES=(
    dnf rpm createrepo-c openssl network-manager dnsmasq docker.io containernetworking-plugins
    conntrack socat ethtool
)

# 3.11 is Kubernetes 1.11, which conda-forge lacks. These lie on either side of it.
OLD_VERSIONS=(1.9.8 1.15.4)

# Reads `DIR [--version VERSION] NAME...`. Sets NAMES, and OLD_VERSION if the real programs are to run.
open_okd_lab() {
    open_lab "${1:-}"
    shift
    OLD_VERSION=
    if [[ ${1:-} == --version ]]; then
        [[ " ${OLD_VERSIONS[*]} " == *" ${2:-} "* ]] || die "--version takes one of: ${OLD_VERSIONS[*]}"
        OLD_VERSION=$2
        shift 2
    fi
    NAMES=("$@")
    PARTS=$(readlink "$DIR/parts")
    (
        flock 9
        find_conda
        part old_kubernetes "${OLD_VERSIONS[@]}"
    ) 9>"$CACHE/old_kubernetes.lock"
}

build_old_kubernetes() {
    local version
    for version in "${OLD_VERSIONS[@]}"; do
        "$CONDA" create --yes --prefix "$PWD/conda" --no-deps --override-channels --channel conda-forge \
            "kubernetes=$version"
        install -D -m 755 -t "root/usr/lib/lab/kubernetes/$version" \
            conda/bin/{kubectl,kubelet,kube-{apiserver,controller-manager,scheduler}}
        rm -rf conda
    done
}

# The stand-ins run the programs behind this link, where there is one.
choose_old_version() {
    open_host "$1"
    [[ -z $OLD_VERSION ]] || on_host ln -s "$OLD_VERSION" /usr/lib/lab/kubernetes/chosen </dev/null
}

cmd_okd() {
    open_okd_lab "$@"
    ((${#NAMES[@]} == 1)) || bad_usage
    refuse_second_cluster
    LAYERS=(images old_kubernetes control_plane systemd base) SEEDS=(every node full control-plane okd-master)
    add_hosts full "${NAMES[0]}"
    choose_old_version "${NAMES[0]}"
    on_host /usr/lib/lab/make-okd "$ADDRESS" </dev/null >"$HOST/okd.log" 2>&1 ||
        die "$NAME did not become an OKD master: $(tail -n 30 "$HOST/okd.log")"
}

cmd_centos() {
    open_okd_lab "$@"
    (
        flock 9
        part centos "$(built systemd binaries)" "$(files_digest okd-rpm)" "${CENTOS_PACKAGES[@]}"
    ) 9>"$CACHE/centos.lock"
    ln -sfn "$PARTS/centos/repos" "$DIR/www/centos"
    LAYERS=(images old_kubernetes centos systemd base) SEEDS=(every node full dnf centos)
    [[ -z $OLD_VERSION ]] || SEEDS+=(okd-node)
    add_hosts full "${NAMES[@]}"
    in_parallel choose_old_version "${NAMES[@]}"
}

# One layer with all the software, out of which make-rpms then moves what a join must install.
build_centos() {
    install_layer systemd:base "${CENTOS_PACKAGES[@]}"
    cp -r "$FILES/okd-rpm" root/okd-rpm
    overlay_run systemd:base 'bash /okd-rpm/make-rpms'
    mv root/repos .
    rm -rf root/okd-rpm
}
