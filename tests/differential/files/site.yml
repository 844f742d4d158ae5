- hosts: lab
  gather_facts: false
  become: true
  tasks:
    - {file: {path: /out/a/b, state: directory, mode: "u=rwx,g=rx,o=", owner: ops}, register: directory}
    - {file: {path: /out/a/t, state: touch, modification_time: preserve, access_time: preserve}, register: touched}
    - {file: {path: /out/hard, src: /out/a/t, state: hard}, register: hard}
    - {file: {path: /out/suid, owner: guest}, register: owned}
    - {file: {path: /out/deep, recurse: true, mode: "go=rX", group: guest}, register: recursed}
    - {file: {path: /out/gone, state: absent}, register: removed}
    - {file: {path: /out/was-file, src: real, state: link, force: true, mode: 0640}, register: linked}
    - {template: {src: t.j2, dest: /out/a, mode: preserve}, register: rendered}
    - {copy: {dest: /out/json, content: {a: [1, true, x]}}, register: as_json}
    - {copy: {dest: /out/link, content: no link}, register: over_link}
    - {copy: {dest: /out/through, content: "via\n", follow: true, backup: true}, register: through_link}
    - {copy: {src: folder, dest: /out/new/, directory_mode: "0750", owner: guest, mode: "0604"}, register: folder}
    - copy: {src: folder/, dest: /out/flat}
    - {copy: {src: /out/deep/d/f, dest: /out/remote, remote_src: true}, register: remote}
    - {unarchive: {src: a.tgz, dest: /out/a/b}, register: unpacked}
    - {stat: {path: /out/through}, register: link}
    - {stat: {path: /out/through, follow: true}, register: target}
    - {slurp: {src: /out/real}, register: read}
    - {fetch: {src: /out/json, dest: fetched}, register: got}
