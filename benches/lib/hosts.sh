# shellcheck shell=bash disable=SC2154
# A case's lab, and the ways into it.

lab() { "$here/../tests/lab/lab" "$1" "$work/lab" "${@:2}"; }

# Sets `inside`, which runs a command on the lab's network with less delay than `lab run`, and `enlist`.
start_lab() {
    lab up --owner $$
    inside=(nsenter --net="/run/netns/$(<lab/netns)")
    # shellcheck disable=SC2034
    enlist=("${inside[@]}" "$program")
}

ssh_to() { "${inside[@]}" ssh -F lab/ssh_config "$@"; }

# on_all COMMAND HOST...: logs in to all at once.
on_all() {
    # shellcheck disable=SC2016
    "${inside[@]}" bash -ec 'for host; do ssh -n -F lab/ssh_config "$host" "$0" & all+=($!); done
        for login in "${all[@]}"; do wait "$login"; done' "$@"
}

# inventory_of HOST...
inventory_of() { printf '[all.hosts.%s]\n' "$@"; }

# new_nodes COUNT: an inventory that is never connected to, in which each node has an address of its own.
new_nodes() {
    echo '[control_plane.hosts.cp1]'
    seq "$1" | awk '{ printf "[new_nodes.hosts.node%d]\naddress = \"10.0.%d.%d\"\n", $1, $1 / 250, $1 % 250 }'
}

# Makes Ansible as fast as it gets.
configure_ansible() {
    local mitogen
    mitogen=$(python3 -c 'import ansible_mitogen; print(ansible_mitogen.__path__[0])')
    cat >ansible.cfg <<END
[defaults]
forks = 20
strategy_plugins = $mitogen/plugins/strategy
strategy = mitogen_free
interpreter_python = /usr/bin/python3
[ssh_connection]
ssh_args = -F $work/lab/ssh_config
pipelining = true
END
}
