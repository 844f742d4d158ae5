# shellcheck shell=bash disable=SC2034,SC2153
# The kinds of host, each as cached LAYERS (uppermost first) and SEEDS from files/.

# ENLIST_LAB_LIGHT moves a whole test run to a newer system, without a word in any test.
cmd_light() {
    open_lab "${1:-}"
    shift
    local system=${ENLIST_LAB_LIGHT:-}
    LAYERS=(base) SEEDS=(every light)
    while [[ ${1:-} == --* ]]; do
        case $1 in
            --debian-13 | --sid) system=${1#--} ;;
            --python) LAYERS=(python base) ;;
            --dnf) LAYERS=(dnf python base) SEEDS+=(dnf) ;;
            --selinux)
                prepare_selinux
                LAYERS=(selinux python base)
                ;;
            *) bad_usage ;;
        esac
        shift
    done
    [[ -z $system ]] || use_system "$system"
    add_hosts light "$@"
}

# use_system debian-13|sid: takes LAYERS from that system, and points apt at its packages.
use_system() {
    [[ $1 =~ ^(debian-13|sid)$ ]] || die "the lab has no system named '$1'; choose debian-13 or sid"
    [[ ${LAYERS[0]} != selinux ]] || die "only the machine's own system has a layer with SELinux's programs"
    variant "$1" "build_${1/-/_}"
    ln -sfn "$DIR/parts/$1/mirror" "$DIR/www/$1"
    LAYERS=("${LAYERS[@]/#/$1/}") SEEDS+=("$1")
    [[ ${LAYERS[0]} != sid/dnf ]] || LAYERS=(sid/dnf5 "${LAYERS[@]}")
    [[ $1 != sid ]] || LAYERS=(sid/rust_tools "${LAYERS[@]}")
}

# SELinux's programs and Python's bindings. Few tests need them, so they are built on first use.
SELINUX_PACKAGES=(selinux-utils python3-selinux)

prepare_selinux() {
    PARTS=$(readlink "$DIR/parts")
    (
        flock 9
        part selinux_mirror "$(built mirror)" "${SELINUX_PACKAGES[@]}"
        part selinux "$(built python selinux_mirror)"
    ) 9>"$CACHE/selinux.lock"
}

build_selinux_mirror() {
    download "${SELINUX_PACKAGES[*]}"
    index_debs
}

build_selinux() { install_layer python:base "${SELINUX_PACKAGES[@]}"; }

cmd_full() {
    open_lab "${1:-}"
    shift
    local system=
    LAYERS=(systemd base) SEEDS=(every node full)
    while [[ ${1:-} == --* ]]; do
        case $1 in
            --crashing-kubelet) SEEDS+=(crashing-kubelet) ;;
            --python) LAYERS=(systemd python base) ;;
            --debian-13) system=debian-13 ;;
            --containerd-2)
                variant containerd-2 build_containerd_2
                ln -sfn "$DIR/parts/containerd-2/containerd_mirror" "$DIR/www/containerd-2"
                SEEDS+=(containerd-2)
                ;;
            *) bad_usage ;;
        esac
        shift
    done
    [[ -z $system ]] || use_system "$system"
    LAYERS=(images "${LAYERS[@]}")
    add_hosts full "$@"
}

cmd_cluster() {
    open_lab "${1:-}"
    shift
    local kubelet=lab python=()
    while [[ ${1:-} == --* ]]; do
        case $1 in
            --stock-kubelet) kubelet=stock ;;
            --python) python=(python) ;;
            *) bad_usage ;;
        esac
        shift
    done
    (($# == 1)) || bad_usage
    refuse_second_cluster
    LAYERS=(images control_plane systemd "${python[@]}" base) SEEDS=(every node full control-plane)
    add_hosts full "$1"
    open_host "$1"
    on_host /usr/lib/lab/make-cluster "$ADDRESS" "$kubelet" </dev/null >"$HOST/cluster.log" 2>&1 ||
        die "the control plane on $NAME did not come up: $(tail -n 30 "$HOST/cluster.log")"
}

cmd_tower() {
    (($# == 2)) || bad_usage
    open_lab "$1"
    LAYERS=(images tower systemd base) SEEDS=(every node full tower)
    add_hosts full "$2"
    open_host "$2"
    on_host systemctl --quiet is-active dnsmasq </dev/null || die "dnsmasq did not start on $NAME"
}

cmd_vm() {
    (($# == 2)) || bad_usage
    open_lab "$1"
    PARTS=$(readlink "$DIR/parts")
    prepare_vm
    LAYERS=(qemu base) SEEDS=(every node vm)
    add_hosts vm "$2"
}

# What a CNI DaemonSet would do: a pod subnet for the host, and a route to it.
seed_pod_network() {
    ((INDEX < 256)) || die "only the first 255 hosts of a lab get a pod subnet"
    local subnet=10.244.$INDEX.0/24
    sed -i "s|@SUBNET@|$subnet|" "$HOST/seed/etc/cni/net.d/10-lab.conflist"
    ip -n "$NETNS" route add "$subnet" via "$ADDRESS"
}

# A host has no modules of its own. Those that the machine's kernel has now are
# listed as built in, so that modprobe succeeds for them and loads nothing.
seed_kernel_files() {
    local release modules names=(/sys/module/*)
    release=$(uname -r)
    modules=$HOST/seed/usr/lib/modules/$release
    # Built in, br_netfilter has no folder under /sys/module.
    [[ ! -d /proc/sys/net/bridge ]] || names+=(br_netfilter)
    mkdir -p "$modules"
    printf 'kernel/%s.ko\n' "${names[@]##*/}" | sort -u >"$modules/modules.builtin"
    printf '%s.file=lab\0' "${names[@]##*/}" >"$modules/modules.builtin.modinfo"
    : >"$modules/modules.order"
    # kubeadm's preflight reads this where there is no /proc/config.gz.
    [[ ! -r /boot/config-$release ]] || install -D -m 644 "/boot/config-$release" "$HOST/seed/boot/config-$release"
}
