#!/bin/sh
# Adds this machine to a Kubernetes cluster. Run it as root:
#   sh FILE check      says whether the machine can join, and changes nothing
#   sh FILE install    checks, prepares and joins; it is safe to repeat
#   sh FILE clear      undoes what `install` did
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
FORMAT='enlist-script 2'
TAB=$(printf '\t')
# shellcheck disable=SC2034 # The steps use the token.
NODE='' TOKEN='' EXPIRES=0 EXPIRES_AT='' KUBELET_KUBECONFIGS=''
#@SETTINGS

die() {
    printf '%s\n' "$@" >&2
    exit 1
}

has_begun() { [ -f "$JOURNAL" ]; }
has_joined() { for kubeconfig in $KUBELET_KUBECONFIGS; do [ ! -f "$kubeconfig" ] || return 0; done; false; }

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
    if [ "$SYSTEM" = debian ]; then
        dpkg-query -W -f '${db:Status-Status} ${binary:Package}\n' | sed '/^config-files /d; /^not-installed /d; s/.* //'
    else
        rpm -qa --qf '%{NAME}\n'
    fi | sort -u
}

package_format() { if [ "$SYSTEM" = debian ]; then echo deb; else echo rpm; fi; }

# note KIND SUBJECT [VALUE]: written ahead of the change, so that `clear` also undoes half of one.
note() { printf '%s\t%s\t%s\n' "$1" "$2" "$3" >>"$JOURNAL" || exit; }

make_parents() (
    folder=${1%/*}
    [ -d "${folder:-/}" ] || { make_parents "$folder" && note directory "$folder" && mkdir "$folder"; }
)

kept_name() { printf '%s/before/%s' "$STATE" "$(printf %s "$1" | sha256sum | cut -c -64)"; }

is_noted() { grep -qxF -e "$1$TAB$2$TAB$3" "$JOURNAL"; }

# signature PATH: a digest of its kind, mode, owner and content.
signature() {
    { stat -c '%F %a %u %g' "$1" && if [ -L "$1" ]; then readlink "$1"; elif [ -f "$1" ]; then cat "$1"; fi; } 2>/dev/null |
        sha256sum | cut -c -64
}

# keep_file PATH: keeps what is there, unless this script wrote it.
keep_file() {
    [ ! -d "$1" ] || [ -L "$1" ] || die "$1 is a directory"
    make_parents "$1" || exit
    printf '%s\n' "$1" >"$STATE/writing" || exit
    ! is_noted wrote "$1" "$(signature "$1")" || return 0
    if [ -e "$1" ] || [ -L "$1" ]; then
        cp -a "$1" "$STATE/before/new" && mv -fT "$STATE/before/new" "$(kept_name "$1")" || exit
    fi
    is_noted file "$1" || note file "$1"
}

# note_file STATUS: notes what the step left, so that `clear` can tell it from someone's edit.
note_file() {
    [ -f "$STATE/writing" ] || return 0
    IFS= read -r written <"$STATE/writing"
    [ "$1" != 0 ] || note wrote "$written" "$(signature "$written")"
    rm "$STATE/writing"
}

watch_packages() { list_packages >"$STATE/packages.new" && mv "$STATE/packages.new" "$STATE/packages"; }

# note_wanted NAMES: notes which of them count as asked for by name, so that `clear` sees who else asks.
note_wanted() {
    for name in $(wanted_packages "$(package_format)" | grep -xF -e "$1"); do note wanted "$name"; done
}

note_packages() {
    [ -f "$STATE/packages" ] || return 0
    came=$(list_packages | comm -13 "$STATE/packages" - | grep -vx gpg-pubkey)
    note packages "$(printf '%s\n' "$came" | tr '\n' ' ')"
    note_wanted "$came"
    rm "$STATE/packages"
}

# A handler is pending from before the change that notifies it until it has run.
mark_pending() { for handler; do : >"$STATE/owed/$handler" || exit; done; }
is_pending() { [ -e "$STATE/owed/$1" ]; }
mark_ran() { rm -f "$STATE/owed/$1"; }

begin() {
    step=$1
    rm -f "$STATE/writing"
    [ "$2" = quietly ] || { printf '%s\n' "$step" && changes=$((changes + 1)); }
}

# end STATUS
end() {
    note_file "$1"
    note_packages
    [ "$1" = 0 ] && return
    tail -n 40 "$STATE/log" >&2
    die "This failed: $step" "Fix the cause and run $action again. To start over, run clear first."
}

# kept WHAT WHY
kept() { printf '%s stays, since %s\n' "$1" "$2" >&3; }

# uninstall [--dry-run] NAME...: leaves the settings, and refuses a package that another one needs.
uninstall() {
    if [ "$SYSTEM" = debian ]; then
        DEBIAN_FRONTEND=noninteractive dpkg --remove --force-hold --force-remove-reinstreq "$@"
    elif [ "$1" = --dry-run ]; then
        shift && rpm --erase --allmatches --test "$@"
    else
        rpm --erase --allmatches "$@"
    fi
}

# unneeded NAME...: prints those that can go together.
unneeded() {
    ! uninstall --dry-run "$@" >&2 || { echo " $*" && return; }
    free='' last=none
    while [ "$free" != "$last" ]; do
        last=$free
        for name; do
            case "$free " in *" $name "*) continue ;; esac
            # shellcheck disable=SC2086
            ! uninstall --dry-run $free "$name" >&2 || free="$free $name"
        done
    done
    echo "$free"
}

# remove_packages NAME...: purges a package only where that provably loses nothing.
# shellcheck disable=SC2086 # The lists hold names of packages.
remove_packages() {
    format=$(package_format) ours='' purged=''
    installed=$(list_packages)
    wanted=$(wanted_packages "$format") || wanted=$installed
    for name; do
        printf '%s\n' "$installed" | grep -qxF -e "$name" || continue
        edited=$(edited_files "$(package_files "$format" "$name" | grep '^file ')" | head -n 1)
        if printf '%s\n' "$wanted" | grep -qxF -e "${name%:*}" && ! is_noted wanted "${name%:*}"; then
            kept "$name" 'someone has asked for it by name'
        elif [ -n "$edited" ]; then
            kept "$name" "$edited was edited"
        else
            ours="$ours $name"
        fi
    done
    [ -n "$ours" ] || return 0
    going=$(unneeded $ours)
    for name in $ours; do
        case "$going " in *" $name "*) ;; *) kept "$name" 'another package needs it' && continue ;; esac
        settings=$(package_files "$format" "$name" | grep '^config ')
        handled=$({ edited_files "$settings" && handled_settings "$settings"; } | head -n 1)
        if [ -n "$handled" ]; then
            kept "$handled" "it may be someone's work"
        elif [ "$format" = deb ] && ! has_own_purge "$name"; then
            purged="$purged $name"
        fi
    done
    [ -n "$going" ] || return 0
    printf 'remove%s\n' "$going" >&3
    uninstall $going && { [ -z "$purged" ] || DEBIAN_FRONTEND=noninteractive dpkg --purge $purged; }
}

restore_file() {
    copy=$(kept_name "$1") now=$(signature "$1")
    [ "$now" != "$(signature "$copy")" ] || return 0
    if ! is_noted wrote "$1" "$now"; then
        if [ -e "$1" ] || [ -L "$1" ]; then kept "$1" 'it was edited after this script wrote it'; fi
    elif [ -e "$copy" ] || [ -L "$copy" ]; then
        printf 'put %s back\n' "$1" >&3
        rm -f "$1" && cp -a "$copy" "$1"
    else
        printf 'remove %s\n' "$1" >&3
        rm -f "$1"
    fi
}

# is_ours SUBJECT VALUE: whether a setting has the value that this script gave it.
is_ours() { is_noted set "$1" "$2" || { kept "$1" "someone else has set it to $2" && false; }; }

# undo KIND SUBJECT VALUE
undo() {
    case $1 in
        file) restore_file "$2" ;;
        directory) rmdir "$2" || : ;;
        packages)
            # shellcheck disable=SC2086
            remove_packages $2
            ;;
        started) ! systemctl -q is-active "$2" || systemctl stop "$2" ;;
        enabled) ! systemctl -q is-enabled "$2" || systemctl disable "$2" ;;
        kernel)
            [ -e "$2" ] && now=$(tr '\t' ' ' <"$2") && [ "$now" != "$(printf %s "$3" | tr '\t' ' ')" ] || return 0
            ! is_ours "$2" "$now" || printf '%s\n' "$3" >"$2"
            ;;
        hostname) [ "$(uname -n)" = "$2" ] || ! is_ours hostname "$(uname -n)" || hostname "$2" ;;
        firewalld) firewall-cmd "$2" && firewall-cmd --permanent "$2" ;;
        source) firewall-cmd --zone trusted "$2" && firewall-cmd --zone trusted --permanent "$2" ;;
        swap) systemctl unmask swap.target ;;
    esac
}

undo_journal() {
    tac "$JOURNAL" | while IFS=$TAB read -r kind subject value; do
        undo "$kind" "$subject" "$value" 3>&1 </dev/null >"$STATE/log" 2>&1 9>&- ||
            printf 'warning: cannot undo: %s %s\n%s\n' "$kind" "$subject" "$(tail -n 5 "$STATE/log")" >&2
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

# Version 1 did not note what the script left. A file that is older than the journal is unedited.
upgrade_journal() {
    {
        echo "$FORMAT"
        tail -n +2 "$JOURNAL" | while IFS= read -r line; do
            printf '%s\n' "$line"
            subject=${line#*"$TAB"} && subject=${subject%%"$TAB"*}
            case ${line%%"$TAB"*} in
                file) [ -n "$(find "$subject" -newer "$JOURNAL")" ] || printf 'wrote\t%s\t%s\n' "$subject" "$(signature "$subject")" ;;
                kernel) printf 'set\t%s\t%s\n' "$subject" "$(tr '\t' ' ' <"$subject")" ;;
                hostname) printf 'set\thostname\t%s\n' "$(uname -n)" ;;
                packages) for name in $subject; do printf 'wanted\t%s\t\n' "${name%:*}"; done ;;
            esac 2>/dev/null
        done
    } >"$JOURNAL.new" && mv "$JOURNAL.new" "$JOURNAL" || exit
}

# It is the lock of enlist's own runs too.
lock() {
    exec 9>>/run/enlist.lock
    flock -n 9 || die 'Another run of this script, or of enlist, is in progress on this machine.'
    changes=0
    ! has_begun || [ "$(head -n 1 "$JOURNAL")" != 'enlist-script 1' ] || upgrade_journal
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
        others=$(foreign_containers)
        [ -z "$others" ] || die 'The node is reset. All else stays, since the runtime has other containers:' "$others" \
            'Remove them, and run clear again.'
        echo 'undo the changes to files, settings and packages'
        undo_journal
        rm -rf "$STATE"
        rmdir "${STATE%/*}" 2>/dev/null
        echo "This machine is clear. If it had joined, and no other machine has taken its name, delete its Node before it joins again: kubectl delete node $NODE"
        ;;
esac
