# shellcheck shell=bash disable=SC2034,SC2153
# A full host's cgroups. It gets a child in each hierarchy and, through its
# cgroup namespace, sees that child as the root.

unified_cgroups() { [[ -e /sys/fs/cgroup/cgroup.controllers ]]; }

# Prints "OPTIONS FOLDER PATH" for this process's place in each hierarchy of a
# v1 machine, which may have a v2 one without controllers beside them.
legacy_cgroups() {
    local options path
    while IFS=: read -r _ options path; do
        options=${options:-unified}
        if [[ -d /sys/fs/cgroup/${options#name=} ]]; then
            echo "$options ${options#name=} $path"
        fi
    done </proc/self/cgroup
}

own_unified_cgroup() { echo "/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)"; }

# Sets DELEGATE to what the supervisor must run under. On v2 a cgroup that has
# processes cannot hand controllers down, so systemd is asked for a fresh one.
choose_delegation() {
    DELEGATE=()
    if [[ $KIND == full && -d /run/systemd/system ]] && unified_cgroups; then
        DELEGATE=(systemd-run --quiet --collect --scope --property Delegate=yes)
    fi
}

# Records the host's folders before they are made, so that teardown misses none.
plan_cgroups() {
    local folder path own folders=()
    if unified_cgroups; then
        own=$(own_unified_cgroup)
        if [[ -d /run/systemd/system ]]; then
            mkdir "$own/supervisor"
            echo $$ >"$own/supervisor/cgroup.procs"
            sed -E 's/(\w+)/+\1/g' "$own/cgroup.controllers" >"$own/cgroup.subtree_control"
        fi
        grep -qw memory "$own/cgroup.subtree_control" ||
            die "on cgroup v2, full hosts need systemd, or controllers enabled in $own/cgroup.subtree_control"
        folders=("$own/$NETNS-$INDEX")
    else
        while read -r _ folder path; do
            folders+=("/sys/fs/cgroup/$folder${path%/}/$NETNS-$INDEX")
        done < <(legacy_cgroups)
    fi
    printf '%s\n' "${folders[@]}" >"$RUN/hosts/$NAME/cgroups"
}

enter_cgroups() {
    local folder file
    while read -r folder; do
        mkdir "$folder"
        # A new v1 cpuset is empty, and takes no process until it is filled.
        if [[ -e $folder/tasks && -e $folder/cpuset.cpus ]]; then
            for file in cpuset.cpus cpuset.mems; do cat "$folder/../$file" >"$folder/$file"; done
        fi
        echo $$ >"$folder/cgroup.procs"
    done <"$RUN/hosts/$NAME/cgroups"
}

mount_cgroups() {
    local top=root/sys/fs/cgroup options folder controller
    if unified_cgroups; then
        mount -t cgroup2 cgroup2 "$top"
        return
    fi
    mount -t tmpfs -o mode=755 tmpfs "$top"
    while read -r options folder _; do
        mkdir "$top/$folder"
        if [[ $folder == unified ]]; then
            mount -t cgroup2 cgroup2 "$top/$folder"
        else
            mount -t cgroup -o "${options/#name=/none,name=}" cgroup "$top/$folder"
        fi
        if [[ $folder == *,* ]]; then
            for controller in ${folder//,/ }; do ln -s "$folder" "$top/$controller"; done
        fi
    done < <(legacy_cgroups)
    # Or systemd would mount further hierarchies, in which the host has no child.
    mount -o remount,ro "$top"
}

# remove_cgroups NAME
remove_cgroups() {
    local folder list=$RUN/hosts/$1/cgroups
    [[ -e $list ]] || return 0
    while read -r folder; do
        wait_until 30 remove_cgroup_tree "$folder" || die "cannot remove the cgroup $folder"
    done <"$list"
}

remove_cgroup_tree() {
    find "$1" -depth -type d -delete 2>/dev/null || [[ ! -e $1 ]]
}
