description: Bound the space that systemd's journal takes.

params:
  storage:
    type: string
    choices: [persistent, volatile]
    default: "{{ site_log_storage | default('persistent') }}"
    description: On disk, or in memory.
  mib:
    type: int
    default: "{{ site_log_mib | default(1024) }}"
    description: The most that it may take.

tasks:
  - name: Make the folder for the journal's settings
    file: { path: /etc/systemd/journald.conf.d, state: directory }

  - name: Bound the journal
    template: { src: limits.conf.j2, dest: /etc/systemd/journald.conf.d/limits.conf, mode: "0644" }
    notify: Restart the journal

  - meta: flush_handlers

handlers:
  - name: Restart the journal
    service: { name: systemd-journald, state: restarted }
