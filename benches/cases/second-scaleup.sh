# shellcheck shell=bash disable=SC2154
heading "A second scale-up that changes nothing, with the control plane 100 ms away"

start_lab
# The real cluster's own kubectl goes through a balancer, and so would cross the slow link too.
lab cluster cp1
lab full node1
cp "$here/../tests/lab/inventory-vars.toml" inventory.toml
printf '%s\n' '[control_plane.hosts.cp1]' '[new_nodes.hosts.node1]' >>inventory.toml

scaleup() { "${enlist[@]}" scaleup -i inventory.toml -F lab/ssh_config --yes; }
scaleup >first.out 2>&1

time_near() { scaleup; }
take_turns 5 near
lab delay cp1 100
time_login() { ssh_to -n cp1 true; }
time_far() { scaleup; }
take_turns 5 login far
expect far 'already in the cluster'
table near login far
echo "far: near, the login and $(calculate "($(median far.ms) - $(median near.ms) - $(median login.ms)) / 100") round trips"
