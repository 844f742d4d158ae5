description: Tell whoever logs in that the host is in service.

params:
  cluster:
    type: string
    default: "{{ site_name }}"
    description: The cluster's name.

tasks:
  - name: Name the cluster in the message of the day
    copy:
      dest: /etc/motd
      content: "This host runs pods of the cluster {{ cluster }}. Drain it before you reboot it.\n"
      mode: "0644"
      follow: true
