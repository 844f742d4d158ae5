description: >-
  Forward a port on localhost to the API server, for a cluster whose nodes expect a load balancer there. It stands in
  where no worker's balancer can be copied, and needs no image.

params:
  listener:
    type: string
    description: socat's address for the local port, such as `TCP4-LISTEN:6443,bind=127.0.0.1`.
  target:
    type: string
    description: socat's address for the API server, such as `TCP:192.0.2.1:6443`.

tasks:
  - name: Install socat
    package: { name: socat }

  - name: Write the forwarder's unit
    copy:
      dest: /etc/systemd/system/kube-api-forwarder.service
      content: |
        [Unit]
        Description=Forwarder from localhost to the Kubernetes API server
        Before=kubelet.service
        [Service]
        ExecStart=/usr/bin/socat {{ listener }},fork,reuseaddr,backlog=128 {{ target }},connect-timeout=10,keepalive
        DynamicUser=yes
        AmbientCapabilities=CAP_NET_BIND_SERVICE
        SuccessExitStatus=143
        Restart=always
        RestartSec=2
        [Install]
        WantedBy=multi-user.target
      mode: "0644"
      follow: true
    notify: Restart the forwarder

  - meta: flush_handlers

  - name: Start the forwarder
    service: { name: kube-api-forwarder, state: started, enabled: true }

handlers:
  - name: Restart the forwarder
    service: { name: kube-api-forwarder, state: restarted, daemon_reload: true }
