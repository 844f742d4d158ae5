# Lists a runtime's containers. Those of pods carry the kubelet's labels, and the rest are foreign.

# A client would start a docker that waits behind its socket, so a stopped daemon is not asked.
is_up() { command -v "$2" >/dev/null && systemctl -q is-active "$1" 2>/dev/null; }
in_containerd() { ! is_up containerd ctr || timeout 30 ctr -n k8s.io containers list -q 'labels."io.kubernetes.pod.name"'; }
in_docker() { ! is_up docker docker || timeout 30 docker ps -aq --filter label=io.kubernetes.pod.name; }

foreign_containers() {
    ! is_up docker docker ||
        timeout 30 docker ps -a --format '{{.Names}} {{.Label "io.kubernetes.pod.name"}}' | sed -n 's/ $//p'
    is_up containerd ctr || return 0
    # Those in the namespace `moby` are docker's.
    for space in $(timeout 30 ctr namespaces list -q | grep -vx moby); do
        # A pod may start or end between the two listings, so the pods are listed on both sides.
        of_pods=$(in_containerd)
        containers=$(timeout 30 ctr -n "$space" containers list -q)
        of_pods="$of_pods
$(in_containerd)"
        for id in $containers; do
            [ "$space" = k8s.io ] && printf '%s\n' "$of_pods" | grep -qxF -e "$id" || printf '%s/%s\n' "$space" "$id"
        done
    done
}
