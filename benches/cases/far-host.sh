# shellcheck shell=bash disable=SC2154
heading "One host 100 ms away, nothing to change"

start_lab
lab light far
make_workload
inventory_of far >inventory.toml
workload apply inventory.toml >first.out 2>&1
lab delay far 100

time_ssh() { ssh_to -n far true; }
time_plan() { workload plan inventory.toml; }
time_apply() { workload apply inventory.toml; }

take_turns 9 ssh plan apply
table ssh plan apply
for name in plan apply; do
    echo "$name: ssh and $(calculate "($(median $name.ms) - $(median ssh.ms)) / 100") round trips"
done

heading "One host 100 ms away, first run"

rm ssh.ms
before_first_run() { ssh_to -n far "rm -rf $WORKLOAD_ROOT /var/lib/enlist"; }
time_first_run() { workload apply inventory.toml; }
take_turns 5 ssh first_run
expect first_run '30 changes'
table ssh first_run
echo "first_run: ssh and $(calculate "($(median first_run.ms) - $(median ssh.ms)) / 100") round trips"
