# shellcheck shell=bash disable=SC2153
# A slow link to one host. Not every kernel has netem, so VDE delays the frames in user space.

# delay DIR HOST MS: adds MS to each round trip, until the host stops.
cmd_delay() {
    [[ $# == 3 && $3 =~ ^[1-9][0-9]*$ ]] || bad_usage
    open_lab_host "$1" "$2"
    local run=$RUN/hosts/$NAME inside=(nsenter --net="/run/netns/$NETNS")
    [[ ! -e $run/hub ]] || die "the link to $NAME is delayed already"
    hash vde_switch wirefilter 2>/dev/null || install_on_machine vde-switch vde-wirefilter
    ip -n "$NETNS" -batch - <<END
link add far$INDEX type bridge
tuntap add farin$INDEX mode tap
tuntap add farout$INDEX mode tap
link set far$INDEX up
link set farin$INDEX master far$INDEX up
link set farout$INDEX master br0 up
link set host$INDEX master far$INDEX
END
    # Both end when their stdin does.
    local forever=(sh -c 'sleep infinity | "$@"' -)
    daemon "$run/hub" "$HOST/delay.log" "${inside[@]}" "${forever[@]}" \
        vde_switch --hub --tap "farin$INDEX" --sock "$run/hub.d"
    wait_until 20 test -S "$run/hub.d/ctl" || die "the hub did not start: $(tail -n 5 "$HOST/delay.log")"
    daemon "$run/filter" "$HOST/delay.log" "${inside[@]}" "${forever[@]}" \
        wirefilter -v "$run/hub.d:tap://farout$INDEX" -d "$(($3 / 2))"
    wait_until 20 port_open "$ADDRESS" 22 || die "the slow link does not work: $(tail -n 5 "$HOST/delay.log")"
}
