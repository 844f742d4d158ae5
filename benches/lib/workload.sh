# shellcheck shell=bash
# 30 tasks after minimal facts: 5 folders, 10 templates, 8 lines, 3 guarded commands and 4 links.

WORKLOAD_ROOT=/etc/bench

# Makes workload/, with site.yml and the same work in pyinfra_deploy.py.
make_workload() {
    if [[ $WORKLOAD ]]; then
        cp -r "$WORKLOAD" workload
        return
    fi
    mkdir workload
    echo 'host = {{ inventory_hostname }}' >workload/app.j2
    echo 'host = {{ host.name }}' >workload/app.pyinfra.j2
    write_playbook "$WORKLOAD_ROOT" >workload/site.yml
    write_deploy "$WORKLOAD_ROOT" >workload/pyinfra_deploy.py
}

write_playbook() {
    local n
    echo "- hosts: all"
    echo "  gather_subset: ['!all']"
    echo "  tasks:"
    for n in {1..5}; do echo "  - file: path=$1/dir$n state=directory mode=0755"; done
    for n in {1..10}; do echo "  - template: src=app.j2 dest=$1/dir$((n % 5 + 1))/$n.conf mode=0644"; done
    for n in {1..8}; do echo "  - lineinfile: path=$1/settings create=yes regexp=^key$n= line=key$n=on"; done
    for n in {1..3}; do echo "  - command: touch $1/done$n creates=$1/done$n"; done
    for n in {1..4}; do echo "  - file: src=$1/settings dest=$1/link$n state=link"; done
}

write_deploy() {
    local n
    echo "from pyinfra.operations import files"
    for n in {1..5}; do echo "files.directory('$1/dir$n', mode='755')"; done
    for n in {1..10}; do echo "files.template('app.pyinfra.j2', '$1/dir$((n % 5 + 1))/$n.conf', mode='644')"; done
    for n in {1..8}; do echo "files.line('$1/settings', '^key$n=.*', replace='key$n=on')"; done
    for n in {1..3}; do echo "files.file('$1/done$n')"; done
    for n in {1..4}; do echo "files.link('$1/link$n', target='$1/settings')"; done
}

# workload plan|apply INVENTORY: a plan fails if anything would change.
# shellcheck disable=SC2154
workload() {
    local flag=--yes
    [[ $1 == apply ]] || flag=--detailed-exitcode
    "${enlist[@]}" "$1" workload/site.yml -i "$2" -F lab/ssh_config "$flag"
}
