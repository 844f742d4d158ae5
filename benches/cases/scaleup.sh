# shellcheck shell=bash disable=SC2154
heading "A whole scale-up of one node"

start_lab
# On this cluster, the proof makes all its checks.
lab real-cluster cp1
lab tower tower
lab full sibling
cp "$here/../tests/lab/inventory-vars.toml" vars.toml
echo '[control_plane.hosts.cp1]' >>vars.toml

scaleup() { "${enlist[@]}" scaleup -i vars.toml -F lab/ssh_config --yes "$@"; }
echo '[new_nodes.hosts.sibling]' >new.toml
scaleup -i new.toml >sibling.out 2>&1

# Each run gets a blank host, and the one before it goes, so that all meet the same cluster.
joined=0
new_node() {
    if ((joined > 0)); then lab stop "$node" && lab on cp1 -- kubectl delete node "$node"; fi
    node=node$((++joined))
    lab full "$node"
    echo "[new_nodes.hosts.$node]" >new.toml
}
before_script() { new_node; }
before_enlist() { new_node; }
time_script() { "${inside[@]}" "$here/plain-scaleup" lab/ssh_config cp1 "$node"; }
time_enlist() { scaleup -i new.toml; }

take_turns 3 script enlist
table script enlist

heading "Adding one node to an inventory of 1,000"

# Notes where each ssh goes.
mkdir bin
# shellcheck disable=SC2016
printf '#!/bin/bash\necho "${*: -1}" >>%q\nexec %q "$@"\n' "$work/logins" "$(command -v ssh)" >bin/ssh
chmod +x bin/ssh
for count in 10 1000; do
    printf '[dns.hosts.tower]\n[nodes]\nhosts = ["sibling", "old[2:%d]"]\n' $count >$count.toml
done
before_among_10() { new_node; }
before_among_1000() { new_node; }
time_among_10() { PATH=$work/bin:$PATH scaleup -i 10.toml -i new.toml; }
time_among_1000() { : >logins && PATH=$work/bin:$PATH scaleup -i 1000.toml -i new.toml; }

take_turns 3 among_10 among_1000
table among_10 among_1000
echo "connections: $(sort logins | xargs)"
