# shellcheck shell=bash disable=SC2154
# Each input at two sizes, under a cap on memory and time. Four times the size may take six times as long.
heading "Inputs that could grow with their square"

start_lab
lab light host
inventory_of host >inventory.toml

# play NAME SIZE TASK: `keys` is a list of that size, and `m` a map with those keys.
play() {
    {
        printf -- '- hosts: all\n  gather_facts: false\n  vars:\n    keys: [%s]\n    m:\n' "$(seq -s , -f k%.0f "$2")"
        seq -f "      k%.0f: {a: 1, b: text, ${4:-c}: 'a longer value'}" "$2"
        printf '  tasks:\n  - %s\n' "$3"
    } >"$1_$2.yml"
}

# capped NAME COMMAND...
capped() (
    ulimit -v $((2 << 20)) -t 300
    with_peak "$1" "${enlist[@]}" "${@:2}" "$1.yml" -i inventory.toml -F lab/ssh_config
)

# grows NAME TASK COMMAND [KEY]
grows() {
    local size names=()
    for size in 250 1000 10000; do
        play "$1" $size "$2" "${4:-}"
        names+=("$1_$size")
        eval "time_$1_$size() { capped $1_$size $3; }"
        eval "before_$1_$size() { ssh_to -n host 'rm -rf /srv/many /var/lib/enlist; mkdir /srv/many'; }"
    done
    take_turns 3 "${names[@]}"
    table "${names[@]}"
    echo "peak: $(peak_megabytes "$1_10000") MB"
}

files='{file: {path: "/srv/many/{{ item }}", state: directory}, loop: "{{ keys }}"}'
grows file_plan "$files" plan
grows file_apply "$files" 'apply --yes'
grows map_keys '{debug: {msg: "{{ m[item].a }}"}, loop: "{{ m.keys() | list }}"}' plan
grows map_secrets '{debug: {msg: "{{ m[item].a }}"}, loop: "{{ keys }}"}' plan password

play append 5000 '{set_fact: {l: "{{ l | default([]) + [item] }}"}, loop: "{{ keys }}"}'
time_append_5000() { capped append_5000 plan; }
take_turns 1 append_5000
table append_5000
echo "peak: $(peak_megabytes append_5000) MB"
