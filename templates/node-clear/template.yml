description: >-
  Reset a host that is no member, and undo what its journal records. Each task can be repeated, and
  the journal goes last, so a run that was cut short is finished by the next.

params:
  all:
    type: bool
    default: false
    description: Also undo what other playbooks than the scale-up changed.
  keep_host:
    type: bool
    default: false
    description: Only reset the node, and undo nothing.
  remove_runtime:
    type: bool
    default: false
    description: Also remove docker and containerd, whoever installed them, with all images and containers.
  serves_others:
    type: bool
    default: "{{ inventory_hostname in groups.dns }}"
    description: Other nodes depend on this host, so it is only reset, and its journal stays.
  keep_packages:
    type: list
    default: "{{ clear_keep_packages | default([]) }}"
    description: Packages that stay, although enlist installed them.
  keep_paths:
    type: list
    default: "{{ clear_keep_paths | default([]) }}"
    description: A file whose path holds one of these stays as it is.

vars:
  # Undoing these could lock the operator out.
  access_paths: [/.ssh/, /etc/ssh/, /etc/sudoers]
  access_software: [NetworkManager, network-manager]
  runtime_units: [cri-docker.socket, cri-docker, docker.socket, docker, containerd]
  runtime_packages:
    [containerd, containerd.io, cri-dockerd, docker, docker-buildx-plugin, docker-ce, docker-ce-cli,
     docker-ce-rootless-extras, docker-cli, docker-client, docker-common, docker-compose-plugin, docker.io, moby-engine]

tasks:
  - use: node-reset

  - name: Keep what the other nodes share
    debug:
      msg: This is the DNS host, so its port 53 rule and all else in its journal stay.
    when: serves_others

  - when: not serves_others and not keep_host
    block:
      - name: Stop the services that enlist started
        undo: { part: started, keep: "{{ access_software }}", also: "{{ runtime_units if remove_runtime else [] }}" }

      # Before iptables itself may go.
      - name: Take the firewall's rules back
        undo: { part: firewall }
        tags: firewall

      # Putting the files back would leave them in the bundle that is built from those.
      - name: Stop trusting the site's authorities
        ca_certificates: { certificates: [] }

      # Before the packages, which remove their own files only if those are unedited.
      - name: Put the files back
        undo: { part: files, keep: "{{ access_paths + keep_paths }}", also: [/etc/cni/net.d] }

      # Before the packages too, since some of these take their programs.
      - name: Put the kernel's settings back
        undo: { part: settings }
        tags: settings

      # Before a package's own clean-up, which may not look for mounts.
      - name: Delete the runtime's data and settings
        wipe:
          paths: [/var/lib/docker, /var/lib/containerd, /var/lib/cri-dockerd, /etc/docker, /etc/containerd]
        when: remove_runtime

      - name: Remove the packages
        undo: { part: packages, keep: "{{ access_software + keep_packages }}", also: "{{ runtime_packages if remove_runtime else [] }}" }
        tags: packages

      - name: Remove the directories that enlist made
        undo: { part: directories }

      - name: Start the services that ran before
        undo: { part: services }
        tags: services

      - name: Start the journal afresh
        undo: { part: journal }
