# The scale-up of `plain-scaleup` as a careful user of Ansible would write it. It is idempotent, needs only
# ansible-core, and installs as much as it can at once. It checks no host, and proves a node only by starting a pod.

- name: Prepare and join the new nodes
  hosts: new_nodes
  gather_facts: false
  vars:
    version: 1.34.3
    repository: http://198.18.0.1/kubernetes/v1.34/deb/
    taint: example.test/unproven
  tasks:
    - name: Create a token
      ansible.builtin.command: kubeadm token create --ttl 15m --print-join-command
      delegate_to: cp1
      run_once: true
      register: join_command
      no_log: true

    - name: Find the sandbox image
      ansible.builtin.shell: kubeadm config images list --kubernetes-version {{ version }} | grep pause
      delegate_to: cp1
      run_once: true
      register: sandbox
      changed_when: false

    - name: Install the base packages and the runtime
      ansible.builtin.apt:
        name: [ca-certificates, chrony, conntrack, containerd, curl, ethtool, iproute2, iptables, kmod, socat]
        update_cache: true

    - name: Start the time service
      ansible.builtin.systemd: { name: chrony, state: started, enabled: true }

    - name: Write the settings
      ansible.builtin.copy: { dest: "{{ item.key }}", content: "{{ item.value }}", mode: "0644" }
      loop: "{{ files | dict2items }}"
      notify: [Apply the kernel's settings, Restart containerd]
      vars:
        files:
          /etc/modules-load.d/kubernetes.conf: "overlay\nbr_netfilter\n"
          /etc/sysctl.d/kubernetes.conf: |
            net.ipv4.ip_forward=1
            net.bridge.bridge-nf-call-iptables=1
            net.bridge.bridge-nf-call-ip6tables=1
          /etc/containerd/config.toml: |
            version = 2
            [plugins."io.containerd.grpc.v1.cri"]
            restrict_oom_score_adj = true
            sandbox_image = "{{ sandbox.stdout }}"
            cni.bin_dir = "/opt/cni/bin"

    - ansible.builtin.meta: flush_handlers

    - name: Fetch the repository's key
      ansible.builtin.get_url: { url: "{{ repository }}Release.key", dest: /etc/apt/keyrings/kubernetes.asc, mode: "0644" }

    - name: Add the repository
      ansible.builtin.copy:
        dest: /etc/apt/sources.list.d/kubernetes.list
        content: "deb [signed-by=/etc/apt/keyrings/kubernetes.asc] {{ repository }} /\n"
        mode: "0644"

    - name: Install the kubelet and kubeadm
      ansible.builtin.apt: { name: ["kubelet={{ version }}-*", "kubeadm={{ version }}-*"], update_cache: true }

    - name: Hold them
      ansible.builtin.dpkg_selections: { name: "{{ item }}", selection: hold }
      loop: [kubelet, kubeadm]

    - name: Enable the kubelet
      ansible.builtin.systemd: { name: kubelet, enabled: true }

    - name: Join the cluster
      ansible.builtin.command:
        cmd: kubeadm join --config /dev/stdin
        creates: /etc/kubernetes/kubelet.conf
        stdin: |
          apiVersion: kubeadm.k8s.io/v1beta4
          kind: JoinConfiguration
          discovery: { bootstrapToken: { apiServerEndpoint: "{{ words[2] }}", token: {{ words[4] }}, caCertHashes: ["{{ words[6] }}"] } }
          nodeRegistration: { taints: [{ key: {{ taint }}, effect: NoSchedule }] }
      vars: { words: "{{ join_command.stdout.split() }}" }
      no_log: true

    - name: Delete the token
      ansible.builtin.command: kubeadm token delete {{ join_command.stdout.split()[4] }}
      delegate_to: cp1
      run_once: true
      no_log: true

    - name: Start a pod on the node, and release it
      ansible.builtin.shell: |
        set -e; node={{ inventory_hostname }}
        kubectl wait --for=condition=Ready --timeout=300s node/$node
        kubectl run probe-$node --image={{ sandbox.stdout }} --restart=Never \
            --overrides='{"spec": {"nodeName": "'$node'", "automountServiceAccountToken": false}}'
        kubectl wait --for=condition=Ready --timeout=300s pod/probe-$node
        kubectl logs probe-$node
        kubectl delete pod probe-$node --grace-period=0 --force
        kubectl taint node $node {{ taint }}-
      delegate_to: cp1

  handlers:
    - name: Apply the kernel's settings
      ansible.builtin.shell: modprobe -a overlay br_netfilter && sysctl -p /etc/sysctl.d/kubernetes.conf

    - name: Restart containerd
      ansible.builtin.systemd: { name: containerd, state: restarted }
