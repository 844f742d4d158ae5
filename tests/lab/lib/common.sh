# shellcheck shell=bash disable=SC2034,SC2153
# What every command shares: messages, a lab's paths, and recorded processes.

CONTROLLER=198.18.0.1
HOST_PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

say() { printf 'lab: %s\n' "$*" >&2; }

die() {
    say "$@"
    exit 1
}

bad_usage() {
    usage >&2
    exit 2
}

digest() { sha256sum | cut -c1-12; }

# Sets DIR, NETNS and RUN. What teardown needs is kept in RUN, so that it
# still works after a test has deleted DIR.
locate_lab() {
    [[ -n ${1:-} ]] || bad_usage
    DIR=$(realpath -m -- "$1")
    NETNS=enlist-lab-$(digest <<<"$DIR")
    RUN=/run/enlist-lab/$NETNS
}

open_lab() {
    locate_lab "${1:-}"
    [[ -e $DIR/netns && -d $RUN ]] || die "no lab is up in $DIR; start one with: lab up $DIR"
}

# Sets NAME, HOST (its folder), KIND, INDEX and ADDRESS.
open_host() {
    NAME=$1
    HOST=$DIR/hosts/$NAME
    [[ -f $HOST/about ]] || die "the lab in $DIR has no host named $NAME"
    read -r KIND INDEX ADDRESS <"$HOST/about"
}

# Sets STARTED to a live process's start time, which tells it from a later
# process with the same id.
read_start_time() {
    local stat fields
    { read -r stat <"/proc/$1/stat"; } 2>/dev/null || return 1
    read -ra fields <<<"${stat##*) }"
    STARTED=${fields[19]}
    [[ ${fields[0]} != [ZX] ]]
}

# record FILE PID
record() {
    read_start_time "$2" && echo "$2 $STARTED" >"$1"
}

# Succeeds, and sets PID, while the process recorded in FILE lives.
alive() {
    local started
    { read -r PID started <"$1"; } 2>/dev/null || return 1
    read_start_time "$PID" && [[ $STARTED == "$started" ]]
}

gone() { ! alive "$1"; }

# signal FILE SIGNAL
signal() {
    if alive "$1"; then kill -s "$2" "$PID" 2>/dev/null || true; fi
}

# wait_until SECONDS CMD...
wait_until() {
    local deadline=$((SECONDS + $1)) tries=0
    until "${@:2}"; do
        ((SECONDS < deadline)) || return 1
        if ((tries++ < 20)); then sleep 0.05; else sleep 0.2; fi
    done
}

# daemon RECORD LOG CMD...: runs CMD with none of the caller's descriptors,
# since whoever reads the caller's output waits for the last writer.
daemon() {
    (
        cd /
        for fd in /proc/self/fd/*; do
            fd=${fd##*/}
            if ((fd > 2)); then exec {fd}>&-; fi
        done
        exec setsid "${@:3}"
    ) </dev/null >>"$2" 2>&1 &
    record "$1" $! || die "${3##*/} ended at once: $(tail -n 5 "$2")"
    disown $!
}

# in_parallel FUNCTION ITEM...
in_parallel() {
    local item job jobs=() status=0
    for item in "${@:2}"; do
        "$1" "$item" &
        jobs+=($!)
    done
    for job in "${jobs[@]}"; do wait "$job" || status=1; done
    return "$status"
}
