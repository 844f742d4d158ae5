# shellcheck shell=bash disable=SC2154
heading "Facts with 65,000 mounts"

start_lab
lab light plain crowded
inventory_of plain crowded >inventory.toml
# Each recursive bind doubles the mounts.
# shellcheck disable=SC2016
lab on crowded -- sh -ec 'mount -t tmpfs tmpfs /mnt; mount --make-private /mnt
    for n in $(seq 16); do mkdir /mnt/$n; mount --rbind /mnt /mnt/$n; done'
echo "$(lab on crowded -- grep -c '' /proc/self/mounts) mounts"

facts() { "${enlist[@]}" facts -i inventory.toml -F lab/ssh_config -l "$1"; }
time_plain() { facts plain; }
time_crowded() { facts crowded; }
time_ssh_crowded() { ssh_to -n crowded true; }
time_ssh_crowded_read() { ssh_to -n crowded 'cat /proc/self/mounts >/dev/null'; }

take_turns 15 plain crowded ssh_crowded ssh_crowded_read
expect crowded ansible_mounts
table plain crowded ssh_crowded ssh_crowded_read
