description: >-
  Reset a host that is not in the cluster, and undo what its journal records of the scale-up. Each task can be
  repeated, and the journal goes last, so a run that was cut short is finished by the next.

params:
  all:
    type: bool
    default: false
    description: Also undo the changes of playbooks other than the scale-up.
  keep_host:
    type: bool
    default: false
    description: Only reset the node, and undo nothing.
  remove_runtime:
    type: bool
    default: false
    description: Also remove Docker and containerd, whoever installed them, with all images and containers.
  serves_others:
    type: bool
    default: "{{ inventory_hostname in groups.dns }}"
    description: Other nodes depend on this host, so it is only reset, and its journal stays.
  control_plane:
    type: bool
    default: false
    description: The host has left the control plane, whose files and etcd data go too.
  has_successor:
    type: bool
    default: false
    description: A host has joined the control plane with this one's files, so it has the encryption keys too.
  keep_packages: { setting: clear_keep_packages }
  keep_paths: { setting: clear_keep_paths }

vars:
  # Undoing changes to these could lock the operator out.
  access_paths: [/.ssh/, /etc/ssh/, /etc/sudoers]
  access_software: [NetworkManager, network-manager]
  runtime_units: [cri-docker.socket, cri-docker, docker.socket, docker, containerd]
  runtime_paths: [/etc/containerd/, /etc/docker/, /docker.service.d/, /containerd.service.d/, /etc/sysconfig/docker]
  runtime_packages:
    [containerd, containerd.io, cri-dockerd, docker, docker-buildx-plugin, docker-ce, docker-ce-cli,
     docker-ce-rootless-extras, docker-cli, docker-client, docker-common, docker-compose-plugin, docker.io, moby-engine]
  # The files that the network plugins' DaemonSets write to a node.
  network_files:
    [00-multus.conf, 05-cilium.conf, 05-cilium.conflist, 10-antrea.conflist, 10-aws.conflist, 10-calico.conflist,
     10-canal.conflist, 10-flannel.conflist, 10-kindnet.conflist, 10-kuberouter.conflist, 10-ovn-kubernetes.conf,
     10-weave.conflist, 80-openshift-network.conf, calico-kubeconfig]
  # Someone else's containers need the runtime as it is: running, installed, and with its settings.
  shares_runtime: "{{ not remove_runtime and node_reset.foreign_containers | length > 0 }}"
  kept_units: "{{ access_software + (runtime_units if shares_runtime else []) }}"
  kept_runtime_paths: "{{ runtime_paths if shares_runtime else [] }}"

tasks:
  # OKD's list of name servers is in the journal, which can tell whether it was edited.
  - use: node-reset # registers node_reset
    with: { keeps_okd_dns: true, keep_paths: "{{ keep_paths }}", control_plane: "{{ control_plane }}", has_successor: "{{ has_successor }}" }

  - name: Keep what the other nodes depend on
    debug:
      msg: This is the DNS host, so its port 53 rule and everything else in its journal stay.
    when: serves_others

  - when: not serves_others and not keep_host
    block:
      - name: Keep the runtime for the containers that are not pods
        debug:
          msg: "The container runtime stays, since it has other containers: {{ node_reset.foreign_containers | join(', ') }}"
        when: shares_runtime

      - name: List the containers that are deleted with the runtime
        debug:
          msg: "These containers are not pods, and are deleted: {{ node_reset.foreign_containers | sort | join(', ') }}"
        when: remove_runtime and node_reset.foreign_containers | length > 0

      - name: Stop the services that enlist started
        undo: { part: started, all: "{{ all }}", keep: "{{ kept_units }}", also: "{{ runtime_units if remove_runtime else [] }}" }

      # This comes before iptables itself may be removed.
      - name: Undo the firewall changes
        undo: { part: firewall, all: "{{ all }}" }
        tags: firewall

      # This comes before the packages, which are purged only if their files are not edited.
      - name: Restore the files
        undo:
          part: files
          all: "{{ all }}"
          keep: "{{ access_paths + keep_paths + kept_runtime_paths }}"
          also: "{{ network_files | map('regex_replace', '^', '/etc/cni/net.d/') | list }}"

      # This also comes before the packages, because it needs some of their programs.
      - name: Restore the kernel's settings
        undo: { part: settings, all: "{{ all }}", keep: "{{ ['/proc/sys/net/ipv4/ip_forward'] if shares_runtime else [] }}" }
        tags: settings

      - name: Delete the runtime's data and settings
        wipe:
          keep: "{{ keep_paths }}"
          within:
            /etc/docker: ["*"]
            /etc/containerd: ["*"]
            # Entries are listed by name, because these directories may be disks that hold other data.
            /var/lib/docker:
              [aufs, btrfs, builder, buildkit, containerd, containers, devicemapper, engine-id, fuse-overlayfs, image,
               network, overlay, overlay2, plugins/storage, plugins/tmp, "plugins/{{ '[0-9a-f]' * 64 }}", rootfs, runtimes,
               swarm, tmp, trust, vfs, "volumes/*", zfs]
            /var/lib/containerd: ["io.containerd.*", tmpmounts, opt/bin/, opt/lib/]
            /var/lib/cri-dockerd: [sandbox]
        when: remove_runtime

      - name: Remove the packages
        undo:
          part: packages
          all: "{{ all }}"
          keep: "{{ access_software + keep_packages + (runtime_packages if shares_runtime else []) }}"
          keep_paths: "{{ keep_paths }}"
          also: "{{ runtime_packages if remove_runtime else [] }}"
        tags: packages

      - name: Remove the directories that enlist created
        undo: { part: directories, all: "{{ all }}", keep: "{{ keep_paths }}" }

      - name: Start the services that ran before
        undo: { part: services, all: "{{ all }}", keep: "{{ runtime_units if shares_runtime else [] }}" }
        tags: services

      - name: Close the journal
        undo: { part: journal, all: "{{ all }}" }
