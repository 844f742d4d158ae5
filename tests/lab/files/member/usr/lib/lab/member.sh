# shellcheck shell=bash disable=SC2034,SC2153
# What the scripts of a real cluster's members share. /usr/lib/lab/layout has the options of `lab real-cluster`.
set -euo pipefail
# shellcheck source=/dev/null
source /usr/lib/lab/layout

NODE=${HOSTNAME,,}
CERTIFICATES=/etc/kubernetes/pki
SERVICE_SUBNET=10.96.0.0/12 DNS_ADDRESS=10.96.0.10
if [[ $KUBESPRAY ]]; then
    CERTIFICATES=/etc/kubernetes/ssl
    POD_SUBNET=${POD_SUBNET:-10.233.64.0/18} SERVICE_SUBNET=10.233.0.0/18 DNS_ADDRESS=10.233.0.3
fi
POD_SUBNET=${POD_SUBNET:-10.244.0.0/16}
if [[ $DUAL_STACK ]]; then
    POD_SUBNET+=,fd00:10:244::/56 SERVICE_SUBNET+=,fd00:10:96::/112
fi

is_in_cloud() { [[ " ${KUBELET_FLAGS[*]} " == *' cloud-provider=external '* ]]; }

NODE_IP=$ADDRESS${DUAL_STACK:+,$IPV6_ADDRESS}
if [[ $DUAL_STACK$KUBESPRAY ]] || is_in_cloud; then KUBELET_FLAGS+=("node-ip=$NODE_IP"); fi

KUBEADM_API=kubeadm.k8s.io/v1beta4
[[ $MINOR != 1.30 ]] || KUBEADM_API=kubeadm.k8s.io/v1beta3

retry() {
    local deadline=$((SECONDS + 300))
    until "$@" >/dev/null 2>&1; do
        if ((SECONDS > deadline)); then
            journalctl --no-pager --lines 15
            kubectl get pods --all-namespaces --output wide || true
            echo "gave up on: $*"
            return 1
        fi
        sleep 1
    done
}

# arguments NAME=VALUE...: flags in the form that this version of kubeadm's configuration takes.
arguments() {
    local flag items=() format='{name: %s, value: "%s"}' brackets='[%s]' IFS=,
    [[ $KUBEADM_API != */v1beta3 ]] || format='%s: "%s"' brackets='{%s}'
    # shellcheck disable=SC2059
    for flag; do items+=("$(printf "$format" "${flag%%=*}" "${flag#*=}")"); done
    # shellcheck disable=SC2059
    printf "$brackets" "${items[*]}"
}

node_registration() {
    # kubespray's unit ignores the file in which kubeadm writes the flags.
    [[ $KUBESPRAY ]] || echo "nodeRegistration: {kubeletExtraArgs: $(arguments "${KUBELET_FLAGS[@]}")}"
}

kubelet_config() {
    cat /usr/lib/lab/kubelet.yaml
    echo "clusterDNS: [$DNS_ADDRESS]"
    printf %s "$KUBELET_CONFIG"
}

prepare_host() {
    [[ -z $ENDPOINT_NAME ]] || echo "$BALANCER $ENDPOINT_NAME" >>/etc/hosts
    if [[ $DUAL_STACK ]]; then
        echo 'net.ipv6.conf.all.forwarding = 1' >>/etc/sysctl.d/kubernetes.conf
        sysctl --quiet --load /etc/sysctl.d/kubernetes.conf
    fi
    configure_containerd
    [[ -z $KUBESPRAY ]] || lay_out_as_kubespray
}

configure_containerd() {
    local pause
    pause=$(kubeadm config images list --kubernetes-version "$(kubeadm version -o short)" | grep /pause:)
    cat >/etc/containerd/config.toml <<END
version = 2

[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "$pause"
  restrict_oom_score_adj = true
  cni.bin_dir = "/opt/cni/bin"
  ${KUBESPRAY:+registry.config_path = \"/etc/containerd/certs.d\"}
END
    systemctl restart containerd
    # The first boot has imported a sandbox image that is not the registry's, and cannot say its version.
    systemctl start lab-images
    ctr --namespace k8s.io images list --quiet | sed -n '\|/pause:|p' |
        xargs --no-run-if-empty ctr --namespace k8s.io images remove >/dev/null
}

lay_out_as_kubespray() {
    mkdir -p "$CERTIFICATES" /etc/kubernetes/manifests
    ln -s "$CERTIFICATES" /etc/kubernetes/pki
    { kubelet_config && cat /usr/lib/lab/kubespray-kubelet.yaml; } >/etc/kubernetes/kubelet-config.yaml
    local flag custom='' cloud=''
    for flag in "${KUBELET_FLAGS[@]}"; do
        case $flag in
            node-ip=*) ;;
            cloud-provider=*) cloud=--$flag ;;
            *) custom+=" --$flag" ;;
        esac
    done
    cat >/etc/kubernetes/kubelet.env <<END
KUBE_LOG_LEVEL="--v=2"
KUBELET_ADDRESS="--node-ip=$NODE_IP"
KUBELET_HOSTNAME="--hostname-override=$NODE"

KUBELET_ARGS="--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \\
--config=/etc/kubernetes/kubelet-config.yaml \\
--kubeconfig=/etc/kubernetes/kubelet.conf \\
--runtime-cgroups=/system.slice/containerd.service \\
$custom"
KUBELET_CLOUDPROVIDER="$cloud"

PATH=/usr/local/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
END
    systemctl --quiet enable kubelet
}

# point_at HOST KUBECONFIG...
point_at() { sed -i "s|server: .*|server: https://$1:6443|" "${@:2}"; }

finish_control_plane() {
    [[ -z $LOCAL_BALANCER ]] || point_at 127.0.0.1 /etc/kubernetes/{admin,kubelet}.conf
    install -D -m 600 /etc/kubernetes/admin.conf /root/.kube/config
}
