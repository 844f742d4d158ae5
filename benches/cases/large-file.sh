# shellcheck shell=bash disable=SC2154
heading "A 500 MB file to one host"

start_lab
lab light host
inventory_of host >inventory.toml
head -c 500MB /dev/urandom >500.bin
head -c 50MB 500.bin >50.bin
echo '[{ hosts: all, gather_facts: no, tasks: [copy: { src: "{{ file }}", dest: /srv/file }] }]' >send.yml

before_ssh() { ssh_to -n host rm -f /srv/file; }
before_enlist() { before_ssh; }
before_enlist_50_MB() { before_ssh; }
send() { with_peak "$1" "${enlist[@]}" apply send.yml -i inventory.toml -F lab/ssh_config --yes -e "file=$1.bin"; }

time_ssh() { ssh_to host 'cat >/srv/file && sha256sum /srv/file' <500.bin; }
time_enlist() { send 500; }
time_enlist_50_MB() { send 50; }

take_turns 5 ssh enlist_50_MB enlist
ssh_to -n host sha256sum /srv/file >sent.out
expect sent "$(cut -d ' ' -f 1 ssh.out)"
table ssh enlist enlist_50_MB
echo "enlist's peak: $(peak_megabytes 500) MB, and $(peak_megabytes 50) MB for a tenth of the file"
