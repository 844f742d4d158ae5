# shellcheck shell=bash disable=SC2034,SC2153
# Making hosts, and the commands that act on one.
#
# A host's root is an overlay: cached layers, then its seed (name, keys, the
# lab's own files), then `upper`, which holds only what was written on the host.

# add_hosts KIND NAME...: makes and starts hosts from LAYERS and SEEDS.
add_hosts() {
    (($# > 1)) || bad_usage
    register_hosts "$@"
    in_parallel create_host "${@:2}"
}

# Addresses follow the order of the names, from 198.18.1.1.
register_hosts() {
    local kind=$1 name index address lock known seen=' '
    exec {lock}<"$DIR/hosts"
    flock "$lock"
    for name in "${@:2}"; do
        [[ $name =~ ^[a-zA-Z0-9][a-zA-Z0-9.-]{0,62}$ ]] || die "'$name' is not a host name"
        [[ ! -e $DIR/hosts/$name && $seen != *" $name "* ]] || die "the lab already has a host named $name"
        seen+="$name "
    done
    known=("$DIR"/hosts/*)
    index=${#known[@]}
    for name in "${@:2}"; do
        address=198.18.$((1 + index / 250)).$((1 + index % 250))
        index=$((index + 1))
        mkdir "$DIR/hosts/$name"
        echo "$kind $index $address" >"$DIR/hosts/$name/about"
        printf '\nHost %s %s\n    HostName %s\n' "$name" "$address" "$address" >>"$DIR/ssh_config"
        echo "$address $name.lab.test $name" >"$DIR/names/$name"
    done
    exec {lock}<&-
}

create_host() {
    open_host "$1"
    mkdir -p "$HOST"/{seed,upper,root} "$RUN/hosts/$NAME"
    printf '%s\n' "${LAYERS[@]}" >"$HOST/layers"
    seed_host
    [[ $KIND == light ]] || seed_pod_network
    [[ $KIND != full ]] || seed_kernel_files
    [[ $KIND != vm ]] || make_vm_disks
    start_host
    [[ ! -e $DIR/real-cluster ]] || introduce_host
}

seed_host() {
    local seed=$HOST/seed set key
    for set in "${SEEDS[@]}"; do cp -r "$FILES/$set/." "$seed"; done
    # The checkout's modes depend on the umask it was made under.
    chmod -R u=rwX,go=rX "$seed"
    chmod 440 "$seed/etc/sudoers.d/lab"

    new_machine_id
    echo "$NAME" >"$seed/etc/hostname"
    printf '127.0.0.1 localhost\n::1 localhost\n%s %s\n' "$ADDRESS" "$NAME" >"$seed/etc/hosts"

    ssh-keygen -q -t ed25519 -N '' -C '' -f "$seed/etc/ssh/ssh_host_ed25519_key"
    read -r key <"$seed/etc/ssh/ssh_host_ed25519_key.pub"
    echo "$NAME,$ADDRESS $key" >>"$DIR/known_hosts"
    authorize_users "$seed"
}

new_machine_id() { tr -d - </proc/sys/kernel/random/uuid >"$HOST/seed/etc/machine-id"; }

authorize_users() {
    local user uid gid home key
    read -r key <"$DIR/id_ed25519.pub"
    while IFS=: read -r user _ uid gid _ home _; do
        [[ $user =~ ^(root|ops|guest|asker)$ ]] || continue
        (umask 077 && mkdir -p "$1$home/.ssh" && echo "$key" >"$1$home/.ssh/authorized_keys")
        ((uid == 0)) || chown -R "$uid:$gid" "$1$home"
    done <"$DIR/parts/base/root/etc/passwd"
    chmod 755 "$1/home"
}

start_host() {
    rm -f "$RUN/hosts/$NAME/init"
    ip -n "$NETNS" route delete unreachable "$ADDRESS" 2>/dev/null || true
    if [[ $KIND == vm ]]; then
        start_vm
    else
        start_container
    fi
    add_ipv6_address
}

start_container() {
    choose_delegation
    daemon "$RUN/hosts/$NAME/supervisor" "$HOST/console.log" "${DELEGATE[@]}" "$SELF" _supervise "$DIR" "$NAME"
    wait_until 120 has_booted || die "$NAME did not boot in time: $(tail -n 20 "$HOST/console.log")"
}

has_booted() {
    alive "$RUN/hosts/$NAME/supervisor" || die "$NAME failed to boot: $(tail -n 20 "$HOST/console.log")"
    alive "$RUN/hosts/$NAME/init" && [[ -e /proc/$PID/root/run/lab/booted ]]
}

# Ends the host at once, as a power cut would.
power_off() {
    local run=$RUN/hosts/$1
    # The kernel ends every process in a PID namespace with its first one.
    if alive "$run/supervisor"; then kill -KILL -- "-$PID" 2>/dev/null || true; fi
    signal "$run/supervisor" KILL
    signal "$run/init" KILL
    wait_until 60 gone "$run/init" || die "$1 does not end"
    remove_cgroups "$1"
}

open_lab_host() {
    (($# == 2)) || bad_usage
    open_lab "$1"
    open_host "$2"
}

cmd_address() {
    open_lab_host "$@"
    echo "$ADDRESS"
}

cmd_on() {
    [[ $# -ge 4 && $3 == -- ]] || bad_usage
    open_lab_host "$1" "$2"
    on_host "${@:4}"
}

on_host() {
    if [[ $KIND == vm ]]; then
        on_vm "$@"
        return
    fi
    alive "$RUN/hosts/$NAME/init" || die "$NAME is not running"
    env -i PATH="$HOST_PATH" HOME=/root LANG=C.UTF-8 \
        nsenter --target "$PID" --all --root --wd "${CONFINE[@]}" "$@"
}

cmd_stop() {
    open_lab_host "$@"
    stop_host
}

stop_host() {
    [[ $KIND != vm ]] || sync_vm
    power_off "$NAME"
    unplug
    # Or a connection to it would hang for minutes.
    ip -n "$NETNS" route replace unreachable "$ADDRESS"
}

cmd_reboot() {
    open_lab_host "$@"
    stop_host
    start_host
}

cmd_reinstall() {
    open_lab_host "$@"
    [[ $KIND != vm ]] || die "a VM host cannot be reinstalled"
    stop_host
    rm -rf "$HOST"/{upper,storage}
    mkdir "$HOST/upper"
    new_machine_id
    start_host
    [[ ! -e $DIR/real-cluster ]] || introduce_host
}

# A folder's size and time change with what is in it, so they are left out.
cmd_changes() {
    open_lab_host "$@"
    [[ $KIND != vm ]] || die "a VM host has a disk, not an overlay, so its changes cannot be listed"
    local path noise=()
    for path in run var/log var/lib/systemd var/lib/private var/cache/private 'tmp/systemd-private-*' \
        'var/tmp/systemd-private-*'; do
        noise+=(-path "./$path" -prune -o)
    done
    cd "$HOST/upper" || exit
    find . -mindepth 1 "${noise[@]}" \
        \( -path ./var -o -path ./var/lib -o -path ./var/cache -o -path ./var/tmp -o -path ./tmp \) -o \
        -type d -printf '/%P d - - %m %U:%G\n' -o \
        -type c -printf '/%P deleted\n' -o \
        -printf '/%P %y %s %T@ %m %U:%G\n' | LC_ALL=C sort
}
