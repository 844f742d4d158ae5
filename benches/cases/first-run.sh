# shellcheck shell=bash disable=SC2154
heading "20 hosts, first run"

hosts=(host{1..20})
start_lab
lab light --python "${hosts[@]}"
make_workload
inventory_of "${hosts[@]}" >inventory.toml
host_list=$(IFS=, && echo "${hosts[*]}")

configure_ansible

blank() { on_all "rm -rf $WORKLOAD_ROOT /var/lib/enlist" "${hosts[@]}"; }
before_enlist() { blank; }
before_pyinfra() { blank; }
before_ansible_mitogen() { blank; }

time_enlist() { workload apply inventory.toml; }
time_pyinfra() {
    cd workload || exit
    "${inside[@]}" pyinfra -y --parallel 20 --data "ssh_config_file=$work/lab/ssh_config" \
        --data "ssh_known_hosts_file=$work/lab/known_hosts" --data ssh_look_for_keys=false \
        --data ssh_allow_agent=false "$host_list" pyinfra_deploy.py
}
time_ansible_mitogen() { "${inside[@]}" ansible-playbook -i "$host_list," workload/site.yml </dev/null; }

take_turns 3 enlist pyinfra ansible_mitogen
expect enlist '600 changes'
expect ansible_mitogen 'changed=30'
table enlist pyinfra ansible_mitogen
pip freeze | grep -iE '^(pyinfra|ansible-core|mitogen)=='
