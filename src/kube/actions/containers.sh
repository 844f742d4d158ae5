# Lists a runtime's containers. Those of pods carry the kubelet's labels, and the rest are foreign.

# A client would start a docker that waits behind its socket, so a stopped daemon is not asked.
is_up() { command -v "$2" >/dev/null && systemctl -q is-active "$1" 2>/dev/null; }
in_containerd() { ! is_up containerd ctr || timeout 30 ctr -n k8s.io containers list -q 'labels."io.kubernetes.pod.name"'; }
in_docker() { ! is_up docker docker || timeout 30 docker ps -aq --filter label=io.kubernetes.pod.name; }

foreign_containers() {
    # A broken runtime is a usual reason to remove a node, and then only its files can tell.
    if is_up docker docker; then
        timeout 30 docker ps -a --format '{{.Names}} {{.Label "io.kubernetes.pod.name"}}' | sed -n 's/ $//p'
    elif command -v dockerd >/dev/null; then
        cat /var/lib/docker/containers/*/config.v2.json 2>/dev/null |
            sed -n '/"io.kubernetes.pod.name"/!s|.*"Name":"/\([^"]*\)".*|\1|p'
    fi
    if ! is_up containerd ctr; then
        command -v containerd >/dev/null || return 0
        for task in /var/lib/containerd/io.containerd.runtime.v2.task/*/*; do
            case $task in */k8s.io/* | */moby/*) ;; *) [ ! -d "$task" ] || printf '%s\n' "${task#*.task/}" ;; esac
        done
        return 0
    fi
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
