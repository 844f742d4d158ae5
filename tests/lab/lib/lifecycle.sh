# shellcheck shell=bash
# A lab's network, keys and web server, from `up` to `down`.

cmd_up() {
    locate_lab "${1:-}"
    local owner=
    if (($# > 1)); then
        [[ $# == 3 && $2 == --owner && $3 =~ ^[0-9]+$ ]] || bad_usage
        owner=$3
        read_start_time "$owner" || die "there is no process $owner to own the lab"
    fi
    [[ $DIR != *[\"%$'\n']* ]] || die "ssh_config cannot name a folder with a quote, a newline or % in it"
    cmd_check
    prepare
    [[ ! -e $RUN ]] || die "a lab is already up in $DIR; end it with: lab down $DIR"
    local entry
    for entry in "${LAB_ENTRIES[@]}"; do
        [[ ! -e $DIR/$entry ]] || die "$DIR/$entry is in the way"
    done
    mkdir -p "$DIR"
    check_overlay "$DIR" "choose a folder on ext4, xfs, btrfs or tmpfs"

    mkdir -p "$RUN"
    trap 'cmd_down "$DIR"' EXIT
    mkdir "$DIR"/{hosts,names}
    if [[ $owner ]]; then
        record "$RUN/owner" "$owner"
        daemon "$RUN/watcher" "$DIR/lab.log" "$SELF" _watch "$DIR"
    fi
    ln -s "$PARTS" "$DIR/parts"
    make_network
    make_ssh_config
    serve_repos
    echo "$NETNS" >"$DIR/netns"
    trap - EXIT
}

# All that a lab puts in DIR. Anything else there is the caller's.
LAB_ENTRIES=(netns hosts names parts www real-cluster ssh_config known_hosts id_ed25519 id_ed25519.pub lab.log)

make_network() {
    ip netns add "$NETNS"
    # A bridge without an address of its own changes it as ports come and go.
    ip -n "$NETNS" -batch - <<END
link set lo up
link add br0 address 02:00:c6:12:00:01 type bridge
address add $CONTROLLER/16 dev br0
link set br0 up
END
    # The controller routes between pod subnets, and refuses any other address at once.
    nsenter --net="/run/netns/$NETNS" sh -ec 'cd /proc/sys/net/ipv4; echo 1 >ip_forward; echo 0 >icmp_ratemask'
}

make_ssh_config() {
    ssh-keygen -q -t ed25519 -N '' -C enlist-lab -f "$DIR/id_ed25519"
    : >"$DIR/known_hosts"
    cat >"$DIR/ssh_config" <<END
Host *
    User root
    IdentityFile "$DIR/id_ed25519"
    IdentitiesOnly yes
    UserKnownHostsFile "$DIR/known_hosts"
    GlobalKnownHostsFile /dev/null
    StrictHostKeyChecking yes
    UpdateHostKeys no
    KexAlgorithms curve25519-sha256,curve25519-sha256@libssh.org
END
}

serve_repos() {
    mkdir -p "$DIR/www/kubernetes/v$KUBERNETES_MINOR"
    ln -s "$PARTS/kubernetes" "$DIR/www/kubernetes/v$KUBERNETES_MINOR/deb"
    ln -s "$PARTS/mirror" "$DIR/www/debian"
    ln -s "$PARTS/rpms" "$DIR/www/rpm"
    daemon "$RUN/httpd" "$DIR/lab.log" nsenter --net="/run/netns/$NETNS" \
        "$PARTS/base/root/bin/busybox" httpd -f -c /dev/null -p "$CONTROLLER:80" -h "$DIR/www"
    wait_until 20 port_open "$CONTROLLER" 80 || die "the web server did not start: $(tail -n 5 "$DIR/lab.log")"
}

port_open() {
    nsenter --net="/run/netns/$NETNS" timeout 2 bash -c ": </dev/tcp/$1/$2" 2>/dev/null
}

cmd_run() {
    [[ $# -ge 3 && $2 == -- ]] || bad_usage
    open_lab "$1"
    exec nsenter --net="/run/netns/$NETNS" -- "${@:3}"
}

cmd__watch() {
    locate_lab "$1"
    while alive "$RUN/owner"; do sleep 0.5; done
    cmd_down "$DIR"
}

cmd_down() {
    (($# == 1)) || bad_usage
    locate_lab "$1"
    local lock folder
    # The owner's watcher and the owner itself may both get here.
    { exec {lock}<"$RUN"; } 2>/dev/null || return 0
    flock "$lock"
    [[ -d $RUN ]] || return 0
    rm -f "$DIR/netns"
    if alive "$RUN/watcher" && ((PID != $$)); then signal "$RUN/watcher" KILL; fi

    local hosts=()
    for folder in "$RUN"/hosts/*; do hosts+=("${folder##*/}"); done
    in_parallel power_off "${hosts[@]}"
    signal "$RUN/httpd" KILL
    signal "$RUN/balancer" KILL
    if [[ -e /run/netns/$NETNS ]]; then
        end_stragglers
        ip netns delete "$NETNS"
    fi
    rm -rf --one-file-system "${LAB_ENTRIES[@]/#/"$DIR"/}" "$RUN"
    rmdir "$DIR" 2>/dev/null || true
}

# What `lab run` left behind, such as SSH masters, would keep the namespace
# alive. The caller may itself be in there, so its ancestors are spared.
end_stragglers() {
    local pid=$$ spared=' '
    while ((pid > 1)); do
        spared+="$pid "
        pid=$(sed -n 's/^PPid:\s*//p' "/proc/$pid/status" 2>/dev/null) || break
    done
    for pid in $(ip netns pids "$NETNS"); do
        [[ $spared == *" $pid "* ]] || kill -KILL "$pid" 2>/dev/null || true
    done
}
