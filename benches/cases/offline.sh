# shellcheck shell=bash disable=SC2154
heading "plan --offline, 1,000 and 10,000 hosts"

make_workload
for count in 1000 10000; do new_nodes $count >$count.toml; done
echo '{% for name in groups.new_nodes %}{{ hostvars[name].address }} {{ name }}
{% endfor %}' >hosts.j2
cat >loop.yml <<'END'
- hosts: all
  gather_facts: false
  tasks:
    - file: { path: /etc/site, state: directory }
- hosts: control_plane
  gather_facts: false
  tasks:
    - template: { src: hosts.j2, dest: /etc/site/hosts }
END

# offline NAME COUNT [PLAYBOOK]
offline() { with_peak "$1_$2" "$program" plan --offline -i "$2.toml" "${@:3}"; }
time_tasks_1000() { offline tasks 1000 workload/site.yml; }
time_tasks_10000() { offline tasks 10000 workload/site.yml; }
time_hostvars_1000() { offline hostvars 1000 loop.yml; }
time_hostvars_10000() { offline hostvars 10000 loop.yml; }

for name in tasks hostvars; do
    take_turns 3 "${name}_1000" "${name}_10000"
    table "${name}_1000" "${name}_10000"
    echo "peak: $(peak_megabytes "${name}_1000") MB and $(peak_megabytes "${name}_10000") MB"
done
