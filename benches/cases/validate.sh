# shellcheck shell=bash disable=SC2154
heading "validate of the scale-up, with 1, 1,000 and 10,000 new nodes"

for count in 1 1000 10000; do
    new_nodes $count >$count.toml
    eval "time_nodes_$count() { with_peak nodes_$count \"\$program\" validate -i $count.toml; }"
done
take_turns 5 nodes_1 nodes_1000 nodes_10000
expect nodes_10000 'Valid: .* for 10.?000 hosts'
table nodes_1 nodes_1000 nodes_10000
echo "peak: $(peak_megabytes nodes_1) MB, $(peak_megabytes nodes_1000) MB and $(peak_megabytes nodes_10000) MB"
