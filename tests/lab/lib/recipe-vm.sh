# shellcheck shell=bash
# The parts that VM hosts need. They are large, so they are built on demand.

VM_PACKAGES=(udev linux-image-cloud-amd64 e2fsprogs selinux-basics selinux-policy-default)

build_all_vm() {
    [[ $(uname -m) == x86_64 ]] || die "VM hosts need an x86-64 machine"
    hash mke2fs 2>/dev/null || install_on_machine e2fsprogs
    part vm_mirror "$(built mirror)" "${VM_PACKAGES[@]}"
    part qemu "$(built base vm_mirror)"
    part vm "$(built systemd vm_mirror)"
    part vm_disk "$(built vm images)" "$(files_digest vm-disk)"
}

build_vm_mirror() {
    download "${VM_PACKAGES[*]} qemu-system-x86"
    index_debs
}

# QEMU runs from a layer: installed on the machine, it can displace other packages.
build_qemu() { install_layer base qemu-system-x86; }

build_vm() {
    mkdir -p root/etc/initramfs-tools/conf.d root/usr/share/initramfs-tools/modules.d
    # Emulation is slow to unpack drivers that it never uses.
    echo MODULES=list >root/etc/initramfs-tools/conf.d/lab
    printf '%s\n' virtio_pci virtio_blk ext4 >root/usr/share/initramfs-tools/modules.d/lab
    install_layer systemd:base "${VM_PACKAGES[@]}"
    overlay_run systemd:base '
        systemctl enable systemd-networkd
        systemctl mask systemd-networkd-wait-online.service
        sed -i "s/^SELINUX=.*/SELINUX=disabled/" /etc/selinux/config
        rm -f /.autorelabel'
}

build_vm_disk() {
    cp "$PARTS"/vm/root/boot/vmlinuz-* kernel
    cp "$PARTS"/vm/root/boot/initrd.img-* initrd
    mkdir own merged
    cp -r "$FILES/vm-disk/." own
    chmod -R u=rwX,go=rX own
    local layer lower=own
    for layer in images vm systemd base; do lower+=:$PARTS/$layer/root; done
    # shellcheck disable=SC2016
    unshare --mount sh -ec 'mount -t overlay overlay -o "ro,lowerdir=$1" merged
        mke2fs -q -t ext4 -E lazy_itable_init=0,lazy_journal_init=1 -d merged disk 12G' - "$lower"
    rm -rf own merged
}
