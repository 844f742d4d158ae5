description: Limit the size of systemd's journal.

params:
  storage:
    type: string
    choices: [persistent, volatile]
    default: "{{ site_log_storage | default('persistent') }}"
    description: Whether the journal is kept on disk or in memory.
  mib:
    type: int
    default: "{{ site_log_mib | default(1024) }}"
    description: The journal's largest size, in MiB.

tasks:
  - name: Create the directory for the journal's settings
    file: { path: /etc/systemd/journald.conf.d, state: directory }

  - name: Limit the journal's size
    template: { src: limits.conf.j2, dest: /etc/systemd/journald.conf.d/limits.conf, mode: "0644" }
    notify: Restart the journal

  - meta: flush_handlers

handlers:
  - name: Restart the journal
    service: { name: systemd-journald, state: restarted }
