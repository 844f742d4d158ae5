# shellcheck shell=bash
# Times the functions `time_NAME`, and prints their medians.

heading() { printf '\n## %s\n\n' "$*"; }

# once NAME: runs `before_NAME` off the clock if there is one, and adds a time to NAME.ms.
once() {
    if declare -F "before_$1" >/dev/null; then "before_$1" >"$1.out" 2>&1; fi
    local start=${EPOCHREALTIME/[.,]/}
    # As a job, so that `set -e` holds inside it.
    "time_$1" >"$1.out" 2>&1 &
    wait $! || { echo "$1 failed:" && tail -n 40 "$1.out" && exit 1; } >&2
    echo $(((${EPOCHREALTIME/[.,]/} - start) / 1000)) >>"$1.ms"
}

# take_turns ROUNDS NAME...: in turns, so that a busy moment hits all alike.
take_turns() {
    local round name
    for ((round = 0; round < ${ROUNDS:-$1}; round++)); do
        for name in "${@:2}"; do once "$name"; done
    done
}

median() { sort -n "$1" | awk '{ all[NR] = $1 } END { print all[int((NR + 1) / 2)] }'; }

calculate() { awk "BEGIN { printf \"%.2f\", $1 }"; }

# table BASELINE NAME...
table() {
    local name
    printf '%-22s %5s %10s %18s %8s\n' '' runs median 'least, most' ratio
    for name in "$@"; do
        printf '%-22s %5d %7d ms %7d, %6d ms %8s\n' "$name" "$(wc -l <"$name.ms")" "$(median "$name.ms")" \
            "$(sort -n "$name.ms" | head -n 1)" "$(sort -n "$name.ms" | tail -n 1)" \
            "$(calculate "$(median "$name.ms") / $(median "$1.ms")")"
    done
}

# with_peak NAME CMD...: adds the peak memory of CMD's largest process, in KiB, to NAME.kb.
with_peak() { /usr/bin/time -a -o "$1.kb" -f %M "${@:2}"; }

peak_megabytes() { calculate "$(sort -n "$1.kb" | tail -n 1) * 1024 / 1e6"; }

# expect NAME PATTERN: a fast run that did something else would be no measure.
expect() {
    grep -qE -- "$2" "$1.out" || { echo "$1 did not print '$2':" && tail -n 40 "$1.out" && exit 1; } >&2
}
