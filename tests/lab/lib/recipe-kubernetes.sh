# shellcheck shell=bash
# The parts that make up Kubernetes: binaries, packages, images, a control plane.

KUBERNETES_MINOR=1.34

build_kubernetes_packages() {
    part binaries "$KUBERNETES_MINOR"
    part kubernetes "$(built binaries mirror)" "$(files_digest deb)" "$(declare -f make_deb sign_repo)"
}

build_all_kubernetes() {
    build_kubernetes_packages
    part control_plane "$(built kubernetes systemd)"
    part images "$(built control_plane)" "$(declare -f describe_image)"
}

# Sets CONDA. Asked before anything is built, so that the answer comes at once.
find_conda() {
    CONDA=$(command -v micromamba || command -v mamba || command -v conda) || die \
        "the lab takes Kubernetes from conda-forge, and found no micromamba, mamba or conda on root's PATH.
micromamba is one file: get it as the Mamba project's installation guide says, and put it in /usr/local/bin"
}

build_binaries() {
    "$CONDA" create --yes --prefix "$PWD/conda" --no-deps --override-channels --channel conda-forge \
        kubernetes-{server,node,client}="$KUBERNETES_MINOR"
    install -m 755 conda/bin/{kubeadm,kubectl,kubelet,kube-{apiserver,controller-manager,scheduler,proxy}} .
    rm -rf conda
}

build_kubernetes() {
    local version name
    version=$("$PARTS/binaries/kubeadm" version -o short)
    cp -r "$FILES/deb" trees
    for name in kubelet kubeadm kubectl; do
        install -D "$PARTS/binaries/$name" "trees/$name/usr/bin/$name"
    done
    install -D /dev/null -m 644 trees/kubelet/etc/kubernetes/manifests/.kubelet-keep
    install -D /dev/null -m 644 trees/kubelet/var/lib/kubelet/.kubelet-keep
    for name in kubelet kubeadm kubectl; do make_deb "$name" "${version#v}"; done

    local plugins=("$PARTS"/mirror/containernetworking-plugins_*.deb)
    dpkg-deb --extract "${plugins[0]}" trees/plugins
    mkdir -p trees/kubernetes-cni/opt/cni
    mv trees/plugins/usr/lib/cni trees/kubernetes-cni/opt/cni/bin
    make_deb kubernetes-cni "$(dpkg-deb --field "${plugins[0]}" Version | grep -o '^[0-9.]*')"

    rm -rf trees
    index_debs
    sign_repo
}

# make_deb NAME VERSION: packs trees/NAME.
make_deb() {
    printf 'Version: %s-1.1\nArchitecture: %s\nMaintainer: Lab <lab@example.test>\n' \
        "$2" "$(dpkg --print-architecture)" >>"trees/$1/DEBIAN/control"
    chmod -R u=rwX,go=rX "trees/$1"
    dpkg-deb --root-owner-group -Zzstd -z1 --build "trees/$1" .
}

# The key is used once and thrown away. Its folder has a short path because
# gpg-agent puts a socket there.
sign_repo() {
    GNUPGHOME=$(mktemp -d /run/enlist-gpg.XXXXXX)
    export GNUPGHOME
    trap 'gpgconf --kill all; rm -rf "$GNUPGHOME"' EXIT
    gpg --batch --passphrase '' --quick-generate-key 'Lab <lab@example.test>' rsa2048 sign never
    gpg --batch --clearsign --output InRelease Release
    gpg --batch --armor --detach-sign --output Release.gpg Release
    gpg --armor --export >Release.key
}

build_control_plane() {
    install_layer systemd:base containerd etcd-server kubelet kubeadm kubectl
    mkdir -p root/usr/local/bin
    ln "$PARTS"/binaries/kube-{apiserver,controller-manager,scheduler} root/usr/local/bin
}

# An archive in `docker save` format. Both images are BusyBox; the sandbox goes
# by the names that kubeadm and containerd ask for.
build_images() {
    local kubeadm=$PARTS/binaries/kubeadm applet for_kubeadm for_containerd
    for_kubeadm=$("$kubeadm" config images list --kubernetes-version "$("$kubeadm" version -o short)" | grep /pause:)
    overlay_run control_plane:systemd:base 'containerd config default >/defaults'
    for_containerd=$(grep -o "[^\"']*/pause:[^\"']*" root/defaults)
    rm -rf root

    mkdir -p image/{bin,etc,tmp} root/usr/lib/lab
    chmod 1777 image/tmp
    cp "$PARTS/base/root/bin/busybox" image/bin
    for applet in $(image/bin/busybox --list); do
        [[ -e image/bin/$applet ]] || ln -s busybox "image/bin/$applet"
    done
    tar -C image -cf layer.tar .
    describe_image '"Entrypoint": ["/bin/sleep", "2147483647"]' >sandbox.json
    describe_image '"Cmd": ["/bin/sh"]' >busybox.json
    cat >manifest.json <<END
[{"Config": "sandbox.json", "Layers": ["layer.tar"], "RepoTags": ["$for_kubeadm", "$for_containerd"]},
 {"Config": "busybox.json", "Layers": ["layer.tar"], "RepoTags": ["localhost/busybox:lab"]}]
END
    tar --remove-files -cf root/usr/lib/lab/images.tar layer.tar {manifest,sandbox,busybox}.json
    rm -rf image
}

describe_image() {
    cat <<END
{"os": "linux", "architecture": "$(dpkg --print-architecture)",
 "config": {"Env": ["PATH=/bin"], $1},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum layer.tar | cut -d' ' -f1)"]}}
END
}
