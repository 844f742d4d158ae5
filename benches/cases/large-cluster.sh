# shellcheck shell=bash disable=SC2154
heading "status, and adding one node, in clusters of 500 and 5,000 Nodes with ten pods each"

start_lab
lab cluster cp1
# The Nodes have no kubelets, so this controller would spend the machine on marking them and their pods.
lab on cp1 -- sed -i 's/--controllers=[^ ]*/&,-nodelifecycle/' /etc/kubernetes/lab/kube-controller-manager.env
lab on cp1 -- systemctl restart kube@controller-manager
cp "$here/../tests/lab/inventory-vars.toml" vars.toml
echo '[control_plane.hosts.cp1]' >>vars.toml
lab on cp1 -- sh -c 'apt-get update && apt-get install -y curl' >curl.out 2>&1
lab on cp1 -- sh -c 'cat >/root/fill-cluster' <"$here/fill-cluster"

joined=0
time_status() {
    with_peak "status_$size" "${enlist[@]}" status -i vars.toml -i old.toml -F lab/ssh_config -vvv
}
before_add() {
    node=node$((++joined))
    lab full "$node"
    echo "[new_nodes.hosts.$node]" >new.toml
}
time_add() {
    with_peak "add_$size" "${enlist[@]}" scaleup -i vars.toml -i new.toml -F lab/ssh_config --yes -vvv
}

# received NAME: the megabytes that the control-plane host has sent.
received() {
    calculate "($(sed -n 's/.* cp1 < .* \([0-9]*\) bytes of output.*/\1/p' "$1.out" | paste -s -d +)) / 1e6"
}

first=1
for size in 500 5000; do
    lab on cp1 -- sh /root/fill-cluster $first $size
    first=$((size + 1))
    printf '[nodes]\nhosts = ["old[1:%d]"]\n' $size >old.toml
    for name in status add; do
        take_turns 3 $name
        mv $name.ms "${name}_$size.ms"
        echo "${name}_$size: received $(received $name) MB, peak $(peak_megabytes "${name}_$size") MB"
    done
done
table status_500 status_5000
table add_500 add_5000
