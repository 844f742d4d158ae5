# shellcheck shell=bash disable=SC2034,SC2154
heading "200 hosts, nothing to change"

hosts=(host{1..200})
start_lab
for ((at = 0; at < 200; at += 20)); do lab light "${hosts[@]:at:20}"; done
make_workload
inventory_of "${hosts[@]::20}" >20.toml
inventory_of "${hosts[@]}" >200.toml
enlist=(with_peak first "${inside[@]}" "$program")
workload apply 200.toml >first.out 2>&1
enlist=(with_peak later "${inside[@]}" "$program")

time_apply_20() { workload apply 20.toml; }
time_apply_200() { workload apply 200.toml; }
time_ssh_200() { on_all true "${hosts[@]}"; }

take_turns 5 apply_20 apply_200 ssh_200
table apply_20 apply_200 ssh_200
echo "for each host: $(calculate "$(median apply_20.ms) / 20") ms at 20," \
    "$(calculate "$(median apply_200.ms) / 200") ms at 200"
echo "enlist's peak: $(peak_megabytes later) MB; $(peak_megabytes first) MB in the first run"

# The hosts wait on a file, so that all masters are up at once.
echo '[{ hosts: all, gather_facts: no, tasks: [wait_for: { path: /run/go }] }]' >wait.yml
"${inside[@]}" "$program" apply wait.yml -i 200.toml -F lab/ssh_config --yes >wait.out 2>&1 &
waiting=$!
until (($(pgrep -c -x ssh -P $waiting) == 200)); do kill -0 $waiting && sleep 1; done
sleep 10
for master in $(pgrep -x ssh -P $waiting); do cat "/proc/$master/smaps_rollup"; done | awk '
    $1 == "Rss:" { count++; resident += $2 } $1 == "Pss:" { shared += $2 }
    END { printf "%d ssh processes: %.0f MB in all by proportional share, %.1f MB resident each\n",
        count, shared * 1024 / 1e6, resident * 1024 / 1e6 / count }'
on_all 'touch /run/go' "${hosts[@]}"
wait $waiting
