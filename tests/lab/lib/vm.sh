# shellcheck shell=bash disable=SC2153
# Hosts with a kernel of their own, under QEMU's software emulation.

make_vm_disks() {
    sed -i "s|@ADDRESS@|$ADDRESS|; s|@GATEWAY@|$CONTROLLER|" "$HOST/seed/etc/systemd/network/lab.network"
    mkdir "$HOST/disks"
    tar -C "$HOST/seed" -cf "$HOST/disks/seed" .
    cp --sparse=always "$DIR"/parts/vm_disk/{disk,kernel,initrd} "$HOST/disks"
    truncate --size 256M "$HOST/disks/swap"
}

start_vm() {
    daemon "$RUN/hosts/$NAME/supervisor" "$HOST/console.log" \
        nsenter --net="/run/netns/$NETNS" unshare --mount --pid --fork --kill-child "$SELF" _emulate "$DIR" "$NAME"
    wait_until 600 vm_has_booted || die "$NAME did not boot in time: $(tail -n 20 "$HOST/console.log")"
}

vm_has_booted() {
    alive "$RUN/hosts/$NAME/supervisor" || die "$NAME failed to boot: $(tail -n 20 "$HOST/console.log")"
    on_vm true </dev/null 2>/dev/null
}

cmd__emulate() {
    open_lab_host "$@"
    become_init
    cd "$HOST" || exit
    mount_root
    mount_dev
    mkdir root/dev/net
    cp -a /dev/net/tun root/dev/net
    mount --bind disks root/mnt
    ip tuntap add "host$INDEX" mode tap
    ip link set "host$INDEX" master br0 up

    local disk drives=()
    for disk in disk seed swap; do drives+=(-drive "file=/mnt/$disk,format=raw,if=virtio,cache=unsafe"); done
    # QEMU can hang in a reboot, so it exits instead and is started again.
    while :; do
        nice chroot root qemu-system-x86_64 -nodefaults -no-reboot -display none -serial stdio \
            -accel tcg -cpu max -smp 2 -m 3G -device virtio-rng-pci "${drives[@]}" \
            -netdev "tap,id=lab,ifname=host$INDEX,script=no,downscript=no" \
            -device "virtio-net-pci,netdev=lab,mac=$(mac_address),romfile=" \
            -kernel /mnt/kernel -initrd /mnt/initrd \
            -append 'root=/dev/vda rw init=/usr/lib/lab/init console=ttyS0 net.ifnames=0 security=selinux quiet'
    done
}

# A VM has no way in but SSH.
on_vm() {
    nsenter --net="/run/netns/$NETNS" ssh -F "$DIR/ssh_config" -o BatchMode=yes -o ConnectTimeout=20 \
        -- "$NAME" "${*@Q}"
}

# Other hosts keep their files through a power cut, since the page cache is the machine's.
sync_vm() { on_vm sync </dev/null 2>/dev/null || true; }
