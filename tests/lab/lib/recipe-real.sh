# shellcheck shell=bash disable=SC2034,SC2153
# The parts of a real cluster, for one minor version of Kubernetes. They are built on first use.

REAL_PACKAGES=(haproxy nginx libnginx-mod-stream jq curl openssl conntrack)
# kubeadm chooses etcd's flags by this tag, so it names the version that Debian 13 has.
ETCD_TAG=3.5.16-0
REGISTRY_NAMES=(registry.k8s.io registry-1.docker.io registry.lab.test)

# build_release MINOR
build_release() {
    local default=$KUBERNETES_MINOR
    inherit mirror base systemd
    KUBERNETES_MINOR=$1
    build_kubernetes_packages
    [[ $KUBERNETES_MINOR == "$default" ]] || part both_versions "$(built kubernetes ../kubernetes)"

    local packing
    packing=$(declare -f add_image store_blob)
    part real_mirror "$(built mirror)" "${REAL_PACKAGES[@]}"
    part trees "$(built base real_mirror)" "$(files_digest real-images)" "${REGISTRY_NAMES[@]}"
    part etcd
    part coredns
    part addon_images "$(built trees etcd coredns)" "$ETCD_TAG" "$packing"
    part release_images "$(built addon_images binaries)" "$packing"
    part test_image "$(built ../images)"
    part member "$(built systemd kubernetes)"
    part kubespray_member "$(built systemd kubernetes)"
}

# inventory-vars.toml names the default version's repository, so that one lists the cluster's version too.
# It lies in a folder of its own, where install_layer does not find it.
build_both_versions() {
    mkdir deb
    cd deb || exit
    ln "$PARTS"/../kubernetes/*.deb "$PARTS"/kubernetes/kube{let,adm,ctl}_*.deb .
    index_debs
    sign_repo
}

build_real_mirror() {
    download "${REAL_PACKAGES[*]}"
    index_debs
}

# Each tree is a program with the libraries that it needs.
build_trees() {
    install_layer base "${REAL_PACKAGES[@]}"
    cp -r "$FILES/real-images" root/real-images
    overlay_run base "bash /real-images/make-trees ${REGISTRY_NAMES[*]}"
    mv root/trees/* .
    rm -rf root
}

# Debian 12's etcd lacks the health checks that kubeadm asks for. Debian 13's comes with its own libc.
build_etcd() {
    local package
    SUITE=trixie download 'etcd-server etcd-client'
    for package in {etcd-server,etcd-client,libc6}_*.deb; do dpkg-deb --extract "$package" all; done
    mkdir -p tree/usr/local/bin
    mv all/usr/bin/etcd* tree/usr/local/bin
    rm -rf all/usr/lib/*/gconv all/usr/lib/systemd
    mv all/usr/lib* tree/usr
    (cd tree && ln -s usr/lib* .)
    rm -rf all ./*.deb
}

build_coredns() {
    "$CONDA" create --yes --prefix "$PWD/conda" --no-deps --override-channels --channel conda-forge coredns
    install -D -m 755 conda/bin/coredns tree/coredns
    rm -rf conda
}

# The images that are the same for each version of Kubernetes.
build_addon_images() {
    local trees=$PARTS/trees tag
    add_image "etcd:$ETCD_TAG" null "$PARTS/etcd/tree"
    add_image coredns/coredns:lab '["/coredns"]' "$trees/libc" "$PARTS/coredns/tree"
    add_image lab/cni:1 '["/lab-cni"]' "$trees"/{iptables,busybox,cni}
    # Debian builds the stream module apart, where the usual image has it built in.
    add_image library/nginx:lab \
        '["nginx", "-g", "daemon off; load_module /usr/lib/nginx/modules/ngx_stream_module.so;"]' "$trees/nginx"
    # Each version of kubeadm and of containerd asks for its own tag.
    for tag in 3.6 3.8 3.9 3.10 3.10.1; do add_image "pause:$tag" '["/pause"]' "$trees"/{busybox,pause}; done
}

build_release_images() {
    local kubeadm=$PARTS/binaries/kubeadm version name libraries coredns
    version=$("$kubeadm" version -o short)
    cp -al "$PARTS/addon_images/registry" .
    for name in kube-{apiserver,controller-manager,scheduler,proxy}; do
        mkdir -p "$name/usr/local/bin"
        ln "$PARTS/binaries/$name" "$name/usr/local/bin"
        libraries=("$PARTS/trees/libc")
        [[ $name != kube-proxy ]] || libraries+=("$PARTS/trees/iptables")
        add_image "$name:$version" null "${libraries[@]}" "$name"
        rm -r "$name"
    done
    coredns=$("$kubeadm" config images list --kubernetes-version "$version" | grep /coredns:)
    ln registry/tags/coredns/coredns/{lab,"${coredns##*:}"}
}

# add_image REPOSITORY:TAG ENTRYPOINT TREE...: adds an image to ./registry, with a layer for each tree.
add_image() {
    local tree sum layers=() sums=() config tag=registry/tags/${1/://} type=application/vnd.oci.image IFS=,
    mkdir -p registry/blobs "${tag%/*}"
    for tree in "${@:3}"; do
        tar -C "$tree" --sort=name -cf blob .
        sum=$(sha256sum blob)
        sums+=("\"sha256:${sum%% *}\"")
        layers+=("$(store_blob "$type.layer.v1.tar")")
    done
    cat >blob <<END
{"os": "linux", "architecture": "$(dpkg --print-architecture)",
 "config": {"Env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin"], "Entrypoint": $2},
 "rootfs": {"type": "layers", "diff_ids": [${sums[*]}]}}
END
    config=$(store_blob "$type.config.v1+json")
    cat >blob <<END
{"schemaVersion": 2, "mediaType": "$type.manifest.v1+json", "config": $config, "layers": [${layers[*]}]}
END
    cp blob "$tag"
    store_blob "$type.manifest.v1+json" >/dev/null
}

# store_blob MEDIA-TYPE: moves ./blob into the registry, and prints its descriptor.
store_blob() {
    local sum
    sum=$(sha256sum blob)
    printf '{"mediaType": "%s", "digest": "sha256:%s", "size": %s}' "$1" "${sum%% *}" "$(stat -c %s blob)"
    mv blob "registry/blobs/sha256:${sum%% *}"
}

# The tests' BusyBox image alone. The usual archive also has a sandbox image with a shell, which no real one has.
build_test_image() {
    tar -xf "$PARTS/../images/root/usr/lib/lab/images.tar" layer.tar busybox.json
    echo '[{"Config": "busybox.json", "Layers": ["layer.tar"], "RepoTags": ["localhost/busybox:lab"]}]' >manifest.json
    tar --remove-files -cf images.tar layer.tar {manifest,busybox}.json
}

build_member() { install_layer systemd:base containerd conntrack socat ethtool kubelet kubeadm kubectl; }

# kubespray downloads Kubernetes' programs, and installs no package of them.
build_kubespray_member() {
    install_layer systemd:base containerd conntrack socat ethtool kubernetes-cni
    mkdir -p root/usr/local/bin
    ln "$PARTS"/binaries/kube{let,adm,ctl} root/usr/local/bin
}
