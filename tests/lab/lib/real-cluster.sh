# shellcheck shell=bash disable=SC2034,SC2153
# A cluster made by a true `kubeadm init`, with a balancer and an image registry on the lab's network.
#
# DIR/real-cluster holds its LAYOUT as shell variables, for later commands and for the scripts in files/member.

BALANCER=198.18.0.2
REGISTRY=198.18.0.3
IPV6_PREFIX=fd00:198:18::
LAYOUT=(
    FIRST MINOR KUBESPRAY LOCAL_BALANCER ENDPOINT_NAME DUAL_STACK POD_SUBNET CLUSTER_CONFIG KUBELET_CONFIG
    KUBELET_FLAGS BALANCER ETCD_TAG EXTERNAL_ETCD
)

cmd_real-cluster() {
    open_lab "${1:-}"
    read_layout "${@:2}"
    refuse_second_cluster
    publish_release "$MINOR"
    if [[ $MINOR != "$KUBERNETES_MINOR" ]]; then
        ln -sfn "$DIR/parts/v$MINOR/both_versions/deb" "$DIR/www/kubernetes/v$KUBERNETES_MINOR/deb"
    fi
    start_balancer
    declare -p "${LAYOUT[@]}" | sed 's/^declare/& -g/' >"$DIR/real-cluster"
    [[ -z $DUAL_STACK ]] || ip -n "$NETNS" address add "${IPV6_PREFIX}ffff/64" dev br0 nodad
    # The cluster gives out the pod subnets, and its network plugin routes them.
    ip -n "$NETNS" route flush root 10.244.0.0/16

    local earlier=("$DIR"/hosts/*)
    in_parallel introduce_earlier_host "${earlier[@]##*/}"
    add_members "$FIRST"
    [[ -z $EXTERNAL_ETCD ]] || tar -c -C "$DIR/parts/v$MINOR/etcd/tree" . | on_member "$FIRST" external-etcd
    on_member "$FIRST" kubeadm-init </dev/null
    on_member "$FIRST" admit "${FIRST,,}" </dev/null
}

read_layout() {
    MINOR=$KUBERNETES_MINOR KUBESPRAY='' LOCAL_BALANCER='' ENDPOINT_NAME='' DUAL_STACK='' POD_SUBNET=''
    CLUSTER_CONFIG='' KUBELET_CONFIG='' KUBELET_FLAGS=() EXTERNAL_ETCD=''
    while (($# > 1)); do
        case $1 in
            --kubespray) KUBESPRAY=yes ;;
            --local-balancer) LOCAL_BALANCER=yes ;;
            --external-etcd) EXTERNAL_ETCD=yes ;;
            --dual-stack) DUAL_STACK=yes ;;
            --version) MINOR=$2 && shift ;;
            --endpoint-name) ENDPOINT_NAME=$2 && shift ;;
            --pod-subnet) POD_SUBNET=$2 && shift ;;
            --cluster-config) CLUSTER_CONFIG+=$2$'\n' && shift ;;
            --kubelet-config) KUBELET_CONFIG+=$2$'\n' && shift ;;
            --kubelet-flag) KUBELET_FLAGS+=("$2") && shift ;;
            *) bad_usage ;;
        esac
        shift
    done
    [[ $# == 1 && $1 != -* ]] || bad_usage
    FIRST=$1
    # kubespray balances on each worker unless it is given a balancer.
    [[ -z $KUBESPRAY || $ENDPOINT_NAME ]] || LOCAL_BALANCER=yes
}

open_real_cluster() {
    [[ -e $DIR/real-cluster ]] || die "the lab in $DIR has no real cluster; start one with: lab real-cluster $DIR NAME"
    # shellcheck source=/dev/null
    source "$DIR/real-cluster"
}

refuse_second_cluster() {
    [[ ! -e $DIR/real-cluster ]] || die "the lab in $DIR has a real cluster, and so can have no other"
}

# publish DIR MINOR: serves the packages and images of another version, as an upgrade needs.
cmd_publish() {
    (($# == 2)) || bad_usage
    open_lab "$1"
    publish_release "$2"
}

publish_release() {
    [[ $1 =~ ^1\.3[0-4]$ ]] || die "the lab has Kubernetes 1.30 to 1.34, and not '$1'"
    variant "v$1" build_release "$1"
    mkdir -p "$DIR/www/kubernetes/v$1"
    [[ -e $DIR/www/kubernetes/v$1/deb ]] || ln -s "$DIR/parts/v$1/kubernetes" "$DIR/www/kubernetes/v$1/deb"
    cp -rsf "$DIR/parts/v$1/release_images/registry" "$DIR/www"
}

# One HAProxy is both the API's balancer and the registry's front.
start_balancer() {
    ip -n "$NETNS" address replace "$BALANCER/16" dev br0
    ip -n "$NETNS" address replace "$REGISTRY/16" dev br0
    daemon "$RUN/balancer" "$DIR/lab.log" nsenter --net="/run/netns/$NETNS" \
        chroot "$DIR/parts/v$MINOR/trees/haproxy" /usr/sbin/haproxy -db -f /haproxy.cfg
    wait_until 20 port_open "$REGISTRY" 443 || die "the balancer did not start: $(tail -n 5 "$DIR/lab.log")"
}

introduce_earlier_host() {
    open_host "$1"
    alive "$RUN/hosts/$NAME/init" || return 0
    add_ipv6_address
    introduce_host
}

# Gives a host what a real site would: a registry that it trusts, and a place behind the balancer in
# case it ever runs an API server. It loses the stand-ins for a network plugin and a sandbox image.
introduce_host() {
    [[ $KIND != light ]] || return 0
    open_real_cluster
    local parts=$DIR/parts/v$MINOR
    ip -n "$NETNS" route flush "10.244.$INDEX.0/24"
    # shellcheck disable=SC2016
    on_host sh -ec 'mkdir -p /etc/ssl/certs; cat >/etc/ssl/certs/lab-registry.pem
        echo "$0" >>/etc/hosts
        rm -rf /etc/cni' "$REGISTRY ${REGISTRY_NAMES[*]}" <"$parts/trees/registry.crt"
    on_host sh -c 'cat >/usr/lib/lab/images.tar' <"$parts/test_image/images.tar"
    # This version of kubeadm needs crictl, and upstream's package of it brings that along.
    [[ $MINOR != 1.30 ]] || on_host sh -ec 'cat >/usr/bin/crictl; chmod 755 /usr/bin/crictl' <"$FILES/crictl"
    nsenter --net="/run/netns/$NETNS" bash -ec \
        "exec 3<>/dev/tcp/127.0.0.1/6444; echo 'enable server api/host$INDEX' >&3; cat <&3" >/dev/null
}

# An address does not outlast a boot, so this follows each one.
add_ipv6_address() {
    [[ $KIND != light && -e $DIR/real-cluster ]] || return 0
    open_real_cluster
    [[ $DUAL_STACK ]] || return 0
    on_host sh -ec "ip address replace $IPV6_PREFIX$INDEX/64 dev eth0 nodad
        ip -6 route replace default via ${IPV6_PREFIX}ffff" </dev/null
}

# real-node DIR [--control-plane] NAME...: new hosts, joined without enlist.
cmd_real-node() {
    open_lab "${1:-}"
    shift
    local role=worker name
    if [[ ${1:-} == --control-plane ]]; then
        role=control-plane
        shift
    fi
    open_real_cluster
    add_members "$@"
    for name; do
        on_member "$FIRST" invite "$role" </dev/null
        on_host cat /run/lab/invitation </dev/null | on_member "$name" kubeadm-join "$role"
        on_member "$FIRST" admit "${name,,}" </dev/null
    done
}

add_members() {
    LAYERS=(images "v$MINOR/member" systemd base) SEEDS=(every node full member)
    if [[ $KUBESPRAY ]]; then
        LAYERS[1]=v$MINOR/kubespray_member SEEDS+=(kubespray)
    fi
    add_hosts full "$@"
    in_parallel describe_layout "$@"
}

describe_layout() {
    open_host "$1"
    {
        cat "$DIR/real-cluster"
        echo "ADDRESS=$ADDRESS IPV6_ADDRESS=$IPV6_PREFIX$INDEX"
    } | on_host sh -c 'cat >/usr/lib/lab/layout'
}

# on_member HOST SCRIPT ARGUMENT...
on_member() {
    open_host "$1"
    on_host "/usr/lib/lab/$2" "${@:3}" >>"$HOST/cluster.log" 2>&1 ||
        die "$2 failed on $NAME: $(tail -n 40 "$HOST/cluster.log")"
}
