# shellcheck shell=bash disable=SC2154
start_lab
lab cluster --python cp1
cp "$here/../tests/lab/inventory-vars.toml" vars.toml
echo '[control_plane.hosts.cp1]' >>vars.toml
configure_ansible

# Each run gets blank hosts, and those before them go, so that all meet the same cluster.
joined=0 nodes=()
new_hosts() {
    local node
    for node in "${nodes[@]}"; do lab stop "$node" && lab on cp1 -- kubectl delete node "$node"; done
    mapfile -t nodes < <(seq -f node%.0f $((joined + 1)) $((joined + count)))
    joined=$((joined + count))
    lab full --python "${nodes[@]}"
    printf '%s\n' cp1 '[new_nodes]' "${nodes[@]}" >hosts.ini
    printf '[new_nodes.hosts.%s]\n' "${nodes[@]}" >new.toml
}
before_enlist() { new_hosts; }
before_ansible_mitogen() { new_hosts; }
time_enlist() { "${enlist[@]}" scaleup -i vars.toml -i new.toml -F lab/ssh_config --yes; }
# Only the linear strategy honours `run_once`.
time_ansible_mitogen() {
    ANSIBLE_STRATEGY=mitogen_linear "${inside[@]}" ansible-playbook -i hosts.ini "$here/peer-scaleup.yml" </dev/null
}

for count in 1 5; do
    heading "A scale-up of $count beside Ansible"
    rm -f ./*.ms
    take_turns 3 enlist ansible_mitogen
    table enlist ansible_mitogen
done
