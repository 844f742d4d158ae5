# shellcheck shell=bash disable=SC2154
heading "20 hosts, nothing to change"

hosts=(host{1..20})
start_lab
lab light "${hosts[@]}"
make_workload
inventory_of "${hosts[@]}" >inventory.toml
workload apply inventory.toml >first.out 2>&1

time_ssh() { on_all true "${hosts[@]}"; }
time_plan() { workload plan inventory.toml; }
time_apply() { workload apply inventory.toml; }

take_turns 15 ssh plan apply
table ssh plan apply
