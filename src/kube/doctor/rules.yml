# The faults that `enlist doctor` knows. A symptom gets the first rule that reads its source and whose
# pattern it matches, and the matching line is the evidence. `{api}` stands for the address of the
# API's Service.

- id: removed-api
  reads: [helm]
  matches: no matches for kind
  cause: The chart uses an API that this cluster does not have.
  fix: Upgrade the chart, or disable that part in its values. If the kind is another add-on's, install that first.

- id: other-owner
  reads: [helm]
  matches: invalid ownership metadata|cannot be imported into the current release|belongs to another
  cause: An object of the same name exists, and does not belong to this release.
  fix: Delete that object, or give the chart's another name. To let the release adopt it, set the label and the two annotations that Helm looks for.

- id: release-failed
  reads: [release]
  cause: Helm could not submit the release's objects.
  fix: Correct the error above, then upgrade the release or roll it back.

- id: anti-affinity
  reads: [scheduling]
  matches: anti-affinity
  cause: The workload has more replicas than its anti-affinity has nodes for.
  fix: Lower its replicas, or add nodes that it may use.

- id: nodes-full
  reads: [scheduling]
  matches: Insufficient|Too many pods
  cause: No node has room for the pod.
  fix: Lower the pod's requests, or add a node.

- id: nodes-cordoned
  reads: [scheduling]
  matches: were unschedulable|node.kubernetes.io/unschedulable
  cause: The nodes that the pod could use are cordoned.
  fix: Run `kubectl uncordon` on one of them.

- id: no-node-selected
  reads: [scheduling]
  matches: match Pod's node affinity|match node selector
  cause: No node that the pod may use has the labels that it asks for.
  fix: Label a node, or correct the pod's selector. If such a node is tainted, add a toleration.

# The control plane's taint is in nearly every such message, so it counts only with no other reason.
- id: nodes-tainted
  reads: [scheduling]
  matches: '^(?!.*node\(s\) (?!had (untolerated )?taint)).*taint'
  cause: Every node has a taint that the pod does not tolerate.
  fix: Add a toleration or an untainted node. `enlist/unproven` goes when a scale-up has proven the node.

- id: not-scheduled
  reads: [scheduling]
  cause: The scheduler finds no node for the pod.
  fix: Remove one of the obstacles that the scheduler lists.

- id: cloud-credentials
  reads: [crash]
  matches: >-
    (?i)NoCredentialProviders|(no|missing|empty|locate|find|load|retrieve)\b.{0,40}(credential|access.?key|secret.?(id|key))|(credential|access.?key|secret.?(id|key)).{0,40}(not (found|set|provided)|missing|empty|required)
  cause: The pod exits because it has no cloud credentials.
  fix: Supply them in the chart's values.

- id: api-unreachable
  reads: [crash]
  matches: (?i){api}\b.*(timeout|timed out|no route to host|connection refused|deadline exceeded)
  cause: The pod cannot reach the API through its Service address.
  fix: Check that kube-proxy runs on that node, that no firewall blocks the API server's port, and that the API server is up.

- id: crash-loop
  reads: [crash]
  cause: The pod keeps exiting.
  fix: Read its log with `kubectl logs --previous`.

- id: cni-down
  reads: [creation]
  matches: (?i)(setup|set up) network|network is not ready|NetworkPluginNotReady|cni plugin not initialized
  cause: The CNI plugin is not up on the pod's node.
  fix: Look at the network DaemonSet's pod on that node, and at /etc/cni/net.d there.

- id: pull-dns
  reads: [pull, creation]
  matches: (?i)lookup .*(:53\b.*(timeout|refused|unreachable|no route|not permitted)|i/o timeout|temporary failure)
  cause: The node cannot resolve the registry's name, since port 53 to its resolver is blocked.
  fix: Open port 53, UDP and TCP, from that node to its resolver.

- id: pull-failed
  reads: [pull]
  cause: The pod's image cannot be pulled.
  fix: Check the image's name, and the node's route and login to its registry.

- id: metrics-down
  reads: [api_service]
  matches: '\.metrics\.k8s\.io'
  cause: There are no metrics at all, since their APIService is unavailable.
  fix: Look at the metrics server's pod, and at the route to it from the API server.

- id: api-service-down
  reads: [api_service]
  cause: An extension of the API is unavailable.
  fix: Get its pod running, or delete the APIService if its add-on is gone.

- id: metrics-clock
  reads: [node_metrics]
  matches: its clock
  cause: The node has no metrics, since its clock has drifted.
  fix: Set the node's clock, and start its time service.

- id: metrics-missing
  reads: [node_metrics]
  cause: The node has no metrics, although other nodes do.
  fix: Check its clock, and that the metrics server reaches its port 10250.

- id: clock-drift
  reads: [clock]
  cause: The node's clock has drifted. Certificates, tokens and metrics depend on it.
  fix: Set the node's clock, and start its time service.

- id: local-dns-system
  reads: [local_dns]
  matches: system namespace
  cause: Node-local DNS is not injected in a system namespace.
  fix: Give those pods a `dnsConfig` by hand, or remove the label.

- id: local-dns-label
  reads: [local_dns]
  matches: lacks the label|no namespace has
  cause: Node-local DNS is injected only in a namespace that asks for it.
  fix: Label the namespace `node-local-dns-injection=enabled`, and recreate its pods.

- id: local-dns-policy
  reads: [local_dns]
  matches: dnsPolicy
  cause: Node-local DNS is not injected, since the pod's `dnsPolicy` is wrong for its network.
  fix: Set `ClusterFirstWithHostNet` on the host's network, and `ClusterFirst` otherwise.

- id: webhook-no-pods
  reads: [webhook]
  matches: no endpoints available|not found
  cause: An admission webhook has no pod behind its Service.
  fix: Start its pods, or delete its configuration if its add-on is gone.

- id: webhook-unreachable
  reads: [webhook]
  cause: The API server cannot reach an admission webhook.
  fix: If the API server has no route into the pod network, run the webhook with `hostNetwork`. Otherwise check its port and the firewall.

- id: pending-csr
  reads: [csr]
  cause: A certificate signing request is waiting for approval.
  fix: If you know the sender, run `kubectl certificate approve` on it; otherwise deny it.

- id: kubelet-swap
  reads: [kubelet]
  matches: (?i)swap on
  cause: The kubelet does not start, since swap is on.
  fix: Turn swap off, also in /etc/fstab.

- id: kubelet-runtime
  reads: [kubelet]
  matches: (?i)validate CRI|\.sock\b.*(no such file|refused)
  cause: The kubelet does not start, since the container runtime does not answer it.
  fix: Start the runtime, with its CRI plugin on.

- id: kubelet-down
  reads: [kubelet]
  cause: The kubelet does not run.
  fix: Correct the error above, and start the kubelet. `journalctl -u kubelet` has more.

- id: runtime-down
  reads: [runtime]
  cause: The node's container runtime does not run.
  fix: Run `systemctl restart` for it. If it stops again, `journalctl -u` with its name says why.

- id: disk-full
  reads: [disk]
  cause: A file system that the node needs is full.
  fix: Free space there, or grow it. `crictl rmi --prune` removes the images that no container uses.

- id: not-a-member
  reads: [membership]
  cause: The host is listed in `nodes`, but is not a member of the cluster.
  fix: To join it, move it to `new_nodes` and run `enlist scaleup`, after `enlist clear` if it was once a node. Otherwise take it out of the inventory.

- id: api-no-route
  reads: [route]
  cause: The host has no working route to the API server.
  fix: Check its routes, its firewall and those on the way, and the endpoint's name and load balancer.

- id: kubelet-unreachable
  reads: [kubelet_port]
  cause: The API server cannot reach the node's kubelet, so `kubectl logs` and `exec` fail for its pods.
  fix: Open TCP port 10250 to the control-plane hosts, and check the kubelet's `--address` and `--node-ip`.

- id: node-unproven
  reads: [unproven]
  cause: The node has joined but has not passed its proof, so it gets no work.
  fix: Run `enlist scaleup` again, which repeats the proof and says which check fails.

- id: unfinished-join
  reads: [unfinished_join]
  cause: The host's join to the control plane has failed, or is still running.
  fix: Run `enlist scaleup` again, which resets the host and joins it. `enlist remove HOST --control-plane` gives it up.

- id: etcd-member-without-node
  reads: [etcd_orphan]
  cause: etcd has a member that no Node belongs to. It counts towards the quorum, and keeps new members out.
  fix: Run `enlist remove MEMBER --control-plane`, with `--dead` if its machine is gone.

- id: etcd-learner
  reads: [etcd_learner]
  cause: etcd has a learner that has not become a voter, and it allows only one.
  fix: Unless a join is running, run `enlist remove MEMBER --control-plane`, with `--dead` if it does not answer.

- id: etcd-member-unhealthy
  reads: [etcd_member]
  cause: A member of etcd is unhealthy, so the cluster survives one failure fewer.
  fix: Bring its host and its kubelet back, or run `enlist replace OLD NEW --dead`.

- id: etcd-full
  reads: [etcd_alarm]
  matches: NOSPACE
  cause: etcd's database has reached its quota, so the cluster takes no writes.
  fix: Run `etcdctl compact` and `etcdctl defrag` on one member after another, and then `etcdctl alarm disarm`.

- id: etcd-corrupt
  reads: [etcd_alarm]
  cause: etcd has found that a member's data differs from that of the others.
  fix: Remove that member with `etcdctl member remove`, run `etcdctl alarm disarm`, and replace its host.

- id: certificate-ending
  reads: [certificate]
  cause: A certificate of the control plane has ended, or ends within 30 days.
  fix: Run `kubeadm certs renew all` on this host, and restart its static pods. A CA has to be rotated instead.

- id: node-not-ready
  reads: [node]
  cause: The node is not Ready.
  fix: Correct the cause above. If the kubelet has stopped reporting, check that the host is up and reaches the API server.

- id: outside-upstream
  reads: [upstream]
  cause: The node's dnsmasq forwards to servers other than the DNS host.
  fix: Name only the DNS host in that file, and restart dnsmasq. On a new node, `enlist scaleup` does both.

- id: dnsmasq-dbus
  reads: [dnsmasq, failure]
  matches: not allowed to own the service
  cause: dnsmasq does not start, since D-Bus has not loaded the policy that lets it own its name.
  fix: Run `systemctl reload dbus`, and start dnsmasq. Do not restart dbus, which breaks logins.

- id: port-53-closed
  reads: [resolver, failure]
  matches: no answer .* on port 53
  cause: The node cannot resolve names, since port 53 on the DNS host is closed to it.
  fix: Open it for UDP and TCP, ahead of any REJECT rule, and save the rule. `enlist scaleup` does that for the new nodes' subnets.

- id: many-mounts
  reads: [mounts]
  cause: The host has so many mounts that gathering its facts may time out.
  fix: Look for a container that mounts a shared folder into itself. Meanwhile, raise `gather_timeout` or set `gather_subset` to `!all`.
