# shellcheck shell=bash disable=SC2034,SC2153
# Booting a host that shares the machine's kernel. All its mounts are made in
# its own mount namespace, so they end with it.

# Keeps the machine's clock, modules, security policy and raw devices out of reach.
CONFINE=(setpriv '--bounding-set=-sys_time,-sys_module,-sys_rawio,-mac_admin,-mac_override,-syslog,-audit_control,-audit_read')

cmd__supervise() {
    open_lab_host "$@"
    local status=129
    [[ $KIND == light ]] || plan_cgroups
    # A reboot from inside a PID namespace is reported as death by SIGHUP.
    while ((status == 129)); do
        unplug
        remove_cgroups "$NAME"
        status=0
        unshare --mount --uts --ipc --net --pid --fork --kill-child \
            "$SELF" _contain "$DIR" "$NAME" || status=$?
    done
}

# The kernel removes a dead namespace's links only some time later.
unplug() { ip -n "$NETNS" link delete "host$INDEX" 2>/dev/null || true; }

become_init() {
    (($$ == 1)) || die "this command is for the lab's own use"
    # /proc is still the machine's, so this is the id that the machine knows.
    local pid
    read -r pid _ </proc/self/stat
    record "$RUN/hosts/$NAME/init" "$pid"
}

# Only the host's first process joins its cgroups: on v2, another left at their
# top would keep controllers from the host's own children.
cmd__contain() {
    open_lab_host "$@"
    become_init
    [[ $KIND == light ]] || enter_cgroups
    exec unshare --cgroup "$SELF" _boot "$DIR" "$NAME"
}

cmd__boot() {
    open_lab_host "$@"
    become_init
    echo "$NAME" >/proc/sys/kernel/hostname
    plug_in
    cd "$HOST" || exit
    mount_root
    mount_dev
    mount_kernel_views
    [[ $KIND == light ]] || mount_for_systemd

    cd root || exit
    pivot_root . mnt
    PATH=$HOST_PATH
    hash -r
    umount --lazy /mnt
    exec env -i PATH="$HOST_PATH" container=enlist-lab "${CONFINE[@]}" /usr/lib/lab/init
}

mac_address() { printf '02:00:00:00:%02x:%02x' $((INDEX / 256)) $((INDEX % 256)); }

plug_in() {
    ip -batch - <<END
link set lo up
link add eth0 address $(mac_address) type veth peer name host$INDEX netns $NETNS
address add $ADDRESS/16 dev eth0
link set eth0 up
route add default via $CONTROLLER
END
    # A new namespace copies this from the machine; a blank host has it off.
    echo 0 >/proc/sys/net/ipv4/ip_forward
    ip -n "$NETNS" link set "host$INDEX" master br0 up
}

mount_root() {
    local layer lower=seed
    while read -r layer; do lower+=:../../parts/$layer/root; done <layers
    # `volatile` spares each host a sync of the machine's disk, and in return
    # wants a new work folder.
    rm -rf work
    mkdir work
    mount -t overlay overlay -o "volatile,index=off,lowerdir=$lower,upperdir=upper,workdir=work" root
    mount -t tmpfs -o mode=755,nosuid,nodev tmpfs root/run
    mkdir -m 755 root/run/{lab,sshd}
    mkdir -m 1777 root/run/lock
}

mount_dev() {
    mount -t tmpfs -o mode=755,nosuid tmpfs root/dev
    cp -a /dev/{null,zero,full,random,urandom,tty} root/dev
    mkdir root/dev/{pts,shm}
    mount -t devpts -o newinstance,ptmxmode=666,mode=620,gid=5 devpts root/dev/pts
    mount -t tmpfs -o nosuid,nodev tmpfs root/dev/shm
    ln -s pts/ptmx /proc/self/fd root/dev
    ln -s fd/0 root/dev/stdin
    ln -s fd/1 root/dev/stdout
    ln -s fd/2 root/dev/stderr
}

mount_kernel_views() {
    mount -t sysfs -o ro,nosuid,nodev,noexec sysfs root/sys
    mount -t proc -o nosuid,nodev,noexec proc root/proc
    mount --bind root/proc/sys/net root/proc/sys/net
    mount --rbind root/proc/sys root/proc/sys
    mount -o remount,bind,ro root/proc/sys
    # With no swap listed, `swapoff -a` has nothing of the machine's to turn off.
    stand_in swaps $'Filename\tType\tSize\tUsed\tPriority'
    stand_in sysrq-trigger ''
    stand_in sys/kernel/random/boot_id "$(</proc/sys/kernel/random/uuid)"
}

mount_for_systemd() {
    local folder name value
    mount_cgroups
    # Not a link, or a unit that hides the kernel log would lose /dev/null too.
    cp -a /dev/null root/dev/kmsg
    # Overlayfs cannot stack on itself, so runtimes get plain folders.
    for folder in containerd docker kubelet; do
        mkdir -p "storage/$folder" "root/var/lib/$folder"
        mount --bind "storage/$folder" "root/var/lib/$folder"
    done
    mkdir root/run/lab/names
    mount --bind -o ro "$DIR/names" root/run/lab/names
    while read -r name value; do
        [[ $name == '#'* ]] || stand_in "sys/${name//.//}" "$value"
    done <seed/usr/lib/lab/sysctls
}

# stand_in PATH TEXT: covers /proc/PATH, read-only, with /run/lab/proc/PATH.
stand_in() {
    [[ -e root/proc/$1 ]] || return 0
    local file=root/run/lab/proc/$1
    mkdir -p "${file%/*}"
    echo "$2" >"$file"
    mount --bind -o ro "$file" "root/proc/$1"
}
