# shellcheck shell=bash
# Checks the machine, and builds the parts in recipe.sh into the cache.

cmd_check() {
    [[ $(uname -s) == Linux ]] || die "the lab needs Linux"
    ((EUID == 0)) || die "the lab needs root: it makes namespaces and mounts"
    command -v apt-get >/dev/null || die "the lab needs Debian: its hosts are built from this machine's apt sources"
    unshare --mount --net --pid --uts --ipc --cgroup --fork true 2>/dev/null ||
        die "the lab needs namespaces, and cannot make them here; a container must be privileged"
    mkdir -p "$CACHE"
    check_overlay "$CACHE" "set ENLIST_LAB_CACHE to a folder on ext4, xfs or btrfs"
}

# check_overlay FOLDER HINT
check_overlay() {
    local trial status=0
    trial=$(mktemp -d "$1/trial.XXXXXX")
    mkdir "$trial"/{lower,upper,work,root}
    (cd "$trial" && unshare --mount mount -t overlay overlay \
        -o volatile,lowerdir=lower,upperdir=upper,workdir=work root 2>/dev/null) || status=$?
    rm -rf "$trial"
    ((status == 0)) || die "the lab needs overlayfs (Linux 5.10 or later), and cannot mount one in $1; $2"
}

cmd_prepare() {
    [[ $# == 0 || $* == --vm ]] || bad_usage
    cmd_check
    prepare
    (($# == 0)) || prepare_vm
}

# Sets PARTS to a folder that links to each built part by its name.
prepare() {
    PARTS=$CACHE/parts-$({
        cat /etc/os-release "${SELF%/*}"/lib/{prepare,recipe}*.sh
        files_digest rpm deb vm-disk real-images
    } | digest)
    [[ -e $PARTS/complete ]] && have_tools && return
    find_conda
    (
        flock 9
        install_tools
        mkdir -p "$PARTS"
        build_all
        build_all_kubernetes
        touch "$PARTS/complete"
    ) 9>"$CACHE/lock"
}

prepare_vm() {
    [[ ! -e $PARTS/vm_disk ]] || return 0
    (
        flock 9
        build_all_vm
    ) 9>"$CACHE/lock"
}

# variant NAME CMD...: runs CMD, once, to build parts that differ from the lab's own or that few
# tests need. They get the folder DIR/parts/NAME, so a host names such a layer NAME/PART.
variant() {
    local PARTS
    PARTS=$(readlink "$DIR/parts")/$1
    [[ ! -e $PARTS/complete ]] || return 0
    find_conda
    (
        flock 9
        mkdir -p "$PARTS"
        "${@:2}"
        touch "$PARTS/complete"
    ) 9>"$CACHE/variants.lock"
}

# inherit PART...: a variant takes these parts from the lab's own.
inherit() {
    local name
    for name; do ln -sfn "$(built "../$name")" "$PARTS/$name"; done
}

files_digest() {
    (cd "$FILES" && find "$@" -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum | digest)
}

have_tools() { hash ip ssh ssh-keygen setpriv mmdebstrap apt-ftparchive gpg 2>/dev/null; }

install_tools() {
    have_tools || install_on_machine iproute2 openssh-client util-linux mmdebstrap apt-utils gpg gpg-agent
}

# Only for packages that bring no service.
install_on_machine() {
    say "installing $*"
    {
        apt-get update || true
        DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 \
            install -y --no-install-recommends --no-upgrade "$@"
    } </dev/null >"$CACHE/tools.log" 2>&1 || die "apt-get failed: $(tail -n 20 "$CACHE/tools.log")"
}

# part NAME INPUT...: runs build_NAME in an empty folder, unless that was done
# for the same function and inputs. A part never changes once built, so a new
# recipe does not disturb labs that are running.
part() {
    local name=$1 folder began=$SECONDS status
    folder=$CACHE/$name-$({ declare -f "build_$name" && echo "${@:2}"; } | digest)
    if [[ ! -d $folder ]]; then
        say "building $name"
        rm -rf "$folder.new"
        mkdir "$folder.new"
        # Under `if` or `||`, bash would ignore failures inside the function.
        set +e
        (
            set -e
            cd "$folder.new"
            "build_$name"
        ) </dev/null >"$CACHE/$name.log" 2>&1 9>&-
        status=$?
        set -e
        ((status == 0)) || die "building $name failed; the end of $CACHE/$name.log:
$(tail -n 20 "$CACHE/$name.log")"
        mv "$folder.new" "$folder"
        say "built $name in $((SECONDS - began)) s"
    fi
    ln -sfn "$folder" "$PARTS/$name"
}

# The identity of built parts, as an input to those built from them.
built() { (cd "$PARTS" && readlink "$@"); }

# download 'PACKAGE...'...: fetches each group of packages, and all that an empty
# system would need for it, into the current folder. They come from the machine's
# apt sources, or from the Debian suite in SUITE.
download() {
    local state group packages package file
    state=$PWD/apt
    mkdir -p "$state"/{lists,archives}/partial
    touch "$state/status"
    local apt=(apt-get -y -o "Dir::State=$state" -o "Dir::State::status=$state/status"
        -o "Dir::Cache=$state" -o Dir::Cache::pkgcache=pkgcache.bin -o Acquire::Retries=3
        -o APT::Sandbox::User=root -o APT::Install-Recommends=false)
    if [[ ${SUITE:-} ]]; then
        echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $(debian_mirror) $SUITE main" >"$state/sources.list"
        apt+=(-o "Dir::Etc::sourcelist=$state/sources.list" -o Dir::Etc::sourceparts=-)
    fi
    # A broken third-party source must not stop the lab; a missing package will.
    "${apt[@]}" update || true
    for group; do
        read -ra packages <<<"$group"
        "${apt[@]}" install --download-only "${packages[@]}"
    done
    # apt writes an epoch's colon as %3a, which a web server would decode.
    for file in "$state"/archives/*.deb; do
        package=${file##*/}
        mv "$file" "${package//%3a/_}"
    done
    rm -rf "$state"
}

# Where the machine gets its own release of Debian.
debian_mirror() {
    local release
    release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    # shellcheck disable=SC2016
    apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $release" | sed -n 1p
}

index_debs() {
    apt-ftparchive packages . >Packages
    local release
    release=$(apt-ftparchive release .)
    echo "$release" >Release
}

# overlay_run LAYER[:LAYER...] SCRIPT: runs SCRIPT with no network on top of the
# layers, uppermost first. What it writes becomes ./root. It finds each part at
# /run/parts/NAME.
overlay_run() {
    mkdir -p root work merged
    (
        export -f overlay_enter
        export CACHE PARTS HOST_PATH
        unshare --mount --net --pid --uts --ipc --fork --kill-child \
            bash -euc 'overlay_enter "$@"' - "$PARTS/${1//://root:$PARTS/}/root" "$2"
    )
    rm -rf work merged
}

overlay_enter() {
    local link
    mount -t overlay overlay -o "volatile,lowerdir=$1,upperdir=root,workdir=work" merged
    mount -t proc -o ro proc merged/proc
    mount -t tmpfs tmpfs merged/run
    for link in "$PARTS"/*/; do
        mkdir -p "merged/run/parts/$(basename "$link")"
        mount --bind -o ro "$link" "merged/run/parts/$(basename "$link")"
    done
    env -i PATH="$HOST_PATH" HOME=/root DEBIAN_FRONTEND=noninteractive chroot merged bash -euc "$2"
}

# install_layer LAYER[:LAYER...] PACKAGE...: installs from the parts that are apt repos.
install_layer() {
    overlay_run "$1" "
        printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
        chmod +x /usr/sbin/policy-rc.d
        mkdir -p /run/apt/lists/partial /run/apt/archives/partial
        for index in /run/parts/*/Packages; do
            echo \"deb [trusted=yes] file:\${index%/*} ./\"
        done >/run/apt/sources.list
        apt='apt-get -y -o Dir::Etc::sourcelist=/run/apt/sources.list -o Dir::State::lists=/run/apt/lists
            -o Dir::Cache=/run/apt -o APT::Sandbox::User=root -o Dpkg::Use-Pty=false'
        \$apt update
        \$apt install --no-install-recommends ${*:2}
        rm /usr/sbin/policy-rc.d"
}
