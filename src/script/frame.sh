#!/bin/sh
# Adds this machine to a Kubernetes cluster. Run it as root:
#   sh FILE check      says whether the machine can join, and changes nothing
#   sh FILE install    checks, prepares and joins; it is safe to repeat
#   sh FILE clear      takes back what `install` did
# It holds a join token, and any password of the inventory's. Delete it afterwards.
#
# Each test and each step is a subshell, with variables and helpers of its own. Quoted text is data.
# shellcheck disable=SC1091,SC2016,SC2030,SC2031,SC2234,SC2317,SC2329

PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
LC_ALL=C
export PATH LC_ALL
umask 022

STATE=/var/lib/enlist/script
JOURNAL=$STATE/journal
FORMAT='enlist-script 1'
TAB=$(printf '\t')
# shellcheck disable=SC2034 # The steps use the token.
NODE='' TOKEN='' EXPIRES=0 EXPIRES_AT=''
#@SETTINGS

die() {
    printf '%s\n' "$@" >&2
    exit 1
}

has_begun() { [ -f "$JOURNAL" ]; }
has_joined() { [ -f /etc/kubernetes/kubelet.conf ]; }

finding() {
    findings="$findings
- $1"
}

# has_content PATH DIGEST...
has_content() {
    [ -f "$1" ] || return
    digest=$(sha256sum <"$1")
    shift
    case " $* " in *" ${digest%% *} "*) ;; *) return 1 ;; esac
}

# has_path PATTERN
has_path() {
    IFS=
    for path in $1; do [ -e "$path" ] || [ -L "$path" ] || return; done
}

# has_package NAME [VERSION]
has_package() {
    if [ "$SYSTEM" = debian ]; then
        version=$(dpkg-query -W -f '${db:Status-Status} ${Version}' "$1" 2>/dev/null)
    else
        version=$(rpm -q --whatprovides --qf 'installed %{VERSION}-%{RELEASE}' "$1")
    fi
    # shellcheck disable=SC2254
    case $version in installed\ ${2:-*} | installed\ $2-*) ;; *) return 1 ;; esac
}

list_packages() {
    if [ "$SYSTEM" = debian ]; then dpkg-query -W -f '${binary:Package}\n'; else rpm -qa --qf '%{NAME}\n'; fi | sort -u
}

# note KIND SUBJECT [VALUE]: written ahead of the change, so that `clear` also undoes half of one.
note() { printf '%s\t%s\t%s\n' "$1" "$2" "$3" >>"$JOURNAL" || exit; }

make_parents() (
    folder=${1%/*}
    [ -d "${folder:-/}" ] || { make_parents "$folder" && note directory "$folder" && mkdir "$folder"; }
)

kept_name() { printf '%s/before/%s' "$STATE" "$(printf %s "$1" | sha256sum | cut -c -64)"; }

# keep_file PATH: keeps what is there before its first change.
keep_file() {
    [ ! -d "$1" ] || [ -L "$1" ] || die "$1 is a directory"
    make_parents "$1" || exit
    ! grep -qxF "file$TAB$1$TAB" "$JOURNAL" || return 0
    if [ -e "$1" ] || [ -L "$1" ]; then cp -a "$1" "$(kept_name "$1")" || exit; fi
    note file "$1"
}

watch_packages() { list_packages >"$STATE/packages.new" && mv "$STATE/packages.new" "$STATE/packages"; }

note_packages() {
    [ -f "$STATE/packages" ] || return 0
    note packages "$(list_packages | comm -13 "$STATE/packages" - | grep -vx gpg-pubkey | tr '\n' ' ')"
    rm "$STATE/packages"
}

# A handler is owed from before the change that calls for it until it has run.
owe() { for handler; do : >"$STATE/owed/$handler" || exit; done; }
is_owed() { [ -e "$STATE/owed/$1" ]; }
paid() { rm -f "$STATE/owed/$1"; }

begin() {
    step=$1
    [ "$2" = quietly ] || { printf '%s\n' "$step" && changes=$((changes + 1)); }
}

# end STATUS
end() {
    note_packages
    [ "$1" = 0 ] && return
    tail -n 40 "$STATE/log" >&2
    die "This failed: $step" "Mend the cause and run $action again. To start afresh, run clear first."
}

remove_packages() {
    [ $# != 0 ] || return 0
    if [ "$SYSTEM" = debian ]; then
        DEBIAN_FRONTEND=noninteractive dpkg --purge --force-hold --force-remove-reinstreq -- "$@"
    else
        rpm --erase --allmatches -- "$@"
    fi
}

# undo KIND SUBJECT VALUE
undo() {
    case $1 in
        file)
            kept=$(kept_name "$2")
            rm -f "$2"
            if [ -e "$kept" ] || [ -L "$kept" ]; then [ ! -d "${2%/*}" ] || cp -a "$kept" "$2"; fi
            ;;
        directory) rmdir "$2" || : ;;
        packages)
            # shellcheck disable=SC2086
            remove_packages $2
            ;;
        started) ! systemctl -q is-active "$2" || systemctl stop "$2" ;;
        enabled) ! systemctl -q is-enabled "$2" || systemctl disable "$2" ;;
        kernel) [ ! -e "$2" ] || printf '%s\n' "$3" >"$2" ;;
        hostname) hostname "$2" ;;
        firewalld) firewall-cmd "$2" && firewall-cmd --permanent "$2" ;;
        swap) systemctl unmask swap.target ;;
    esac
}

undo_journal() {
    tac "$JOURNAL" | while IFS=$TAB read -r kind subject value; do
        undo "$kind" "$subject" "$value" </dev/null >"$STATE/log" 2>&1 9>&- ||
            printf 'warning: cannot take back: %s %s\n%s\n' "$kind" "$subject" "$(tail -n 5 "$STATE/log")" >&2
    done
    systemctl daemon-reload
    ! grep -q '^swap' "$JOURNAL" || swapon -a
    ! grep -q '^trust' "$JOURNAL" || { update-ca-certificates --fresh || update-ca-trust extract; } >/dev/null 2>&1
}

check() {
    findings=
    [ -d /run/systemd/system ] || finding 'it does not run systemd'
    has_joined || [ "$(date +%s)" -lt "$EXPIRES" ] ||
        finding "the script's token expired at $EXPIRES_AT, or this machine's clock is wrong; make a new script"
    "check_$SYSTEM"
    [ -z "$findings" ] || die "This machine cannot join:$findings"
}

# It is the lock of enlist's own runs too.
lock() {
    exec 9>>/run/enlist.lock
    flock -n 9 || die 'Another run of this script, or of enlist, is at work on this machine.'
    changes=0
    ! has_begun || [ "$(head -n 1 "$JOURNAL")" = "$FORMAT" ] || die "$JOURNAL is from a newer script; use that one."
}

#@SYSTEMS

action=${1:-}
case $#:$action in
    1:check | 1:install | 1:clear) ;;
    *) printf 'Usage: sh %s check | install | clear\n' "$0" >&2 && exit 2 ;;
esac
[ "$(id -u)" = 0 ] || die 'Run this as root.'
SYSTEM=$(. /etc/os-release && system_of "$ID") ||
    die "This machine cannot join: $(. /etc/os-release && echo "$ID") is not a system that this script was made for."

case $action in
    check)
        check
        if has_joined; then echo "This machine has joined as $NODE."; else echo "This machine can join as $NODE."; fi
        ;;
    install)
        lock
        check
        (umask 077 && mkdir -p "$STATE/before" "$STATE/owed") || exit
        has_begun || echo "$FORMAT" >"$JOURNAL" || exit
        note_packages
        "install_$SYSTEM"
        if [ "$changes" = 0 ]; then echo 'Nothing was left to do.'; fi
        if has_joined; then echo "This machine has joined as $NODE."; fi
        ;;
    clear)
        lock
        has_begun || { echo 'This script has installed nothing here.' && exit; }
        note_packages
        "reset_$SYSTEM"
        echo 'take back the files, settings and packages'
        undo_journal
        "wipe_$SYSTEM"
        rm -rf "$STATE"
        rmdir "${STATE%/*}" 2>/dev/null
        echo "This machine is clear. If it had joined, and no other machine has taken its name, delete its Node before it joins again: kubectl delete node $NODE"
        ;;
esac
