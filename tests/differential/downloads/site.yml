- hosts: lab
  gather_facts: false
  become: true
  vars: {server: "http://127.0.0.1:8080"}
  tasks:
    - {uri: {url: "{{ server }}/file", return_content: true}, register: read}
    - uri: {url: "{{ server }}/cgi-bin/echo", method: post, body: {a: [1, b]}, body_format: json, headers: {X-Key: k}, user: me, password: sesame, force_basic_auth: true}
      register: posted
    - {uri: {url: "{{ server }}/cgi-bin/echo", method: POST, body: {a: b c, d: [1, "&"]}, body_format: form-urlencoded}, register: form}
    - {uri: {url: "http://127.0.0.1:8081/", method: POST, headers: {X-Empty: ""}}, register: bare}
    - set_fact: {bare: "{{ bare.json }}"}
    - {uri: {url: "{{ server }}/cgi-bin/moved"}, register: followed}
    - {uri: {url: "{{ server }}/cgi-bin/moved", follow_redirects: none, status_code: [301, 302]}, register: moved}
    - {uri: {url: "{{ server }}/none", method: HEAD}, ignore_errors: true, register: missing}
    - {uri: {url: "http://127.0.0.1:9/", status_code: -1}, register: closed}
    - {uri: {url: "{{ server }}/file", dest: /out/saved, mode: "0640", force: true}, register: saved}
    - uri: {url: "{{ server }}/none", creates: /out/saved}

    - get_url: {url: "{{ server }}/file", dest: /out/listed, checksum: "sha256:{{ server }}/SUMS"}
    - get_url: {url: "{{ server }}/file", dest: /out/single, checksum: "sha1:{{ server }}/file.sha1"}
    - {get_url: {url: "{{ server }}/SUMS", dest: /out/wrong, checksum: "sha1:{{ server }}/file.sha1"}, ignore_errors: true}

    - unarchive: {src: "{{ server }}/app.tgz", dest: /out/url, remote_src: true, owner: guest, group: ops, mode: "0750", list_files: true}
      register: fetched
    - {unarchive: {src: /tmp/app.zip, dest: /out/zip, copy: false, mode: "u=rwX,go="}, register: zipped}
    - {unarchive: {src: /srv/www/app.tgz, dest: /out/picked, remote_src: true, exclude: ["*/link"], owner: guest, list_files: true}, register: picked}
    - unarchive: {src: /srv/www/app.tgz, dest: /out/stripped, remote_src: true, include: [app-1/bin/tool], extra_opts: [--strip-components, "2"], mode: "0700"}
    - {unarchive: {src: local.tgz, dest: /out/local, group: guest}, register: sent}
    - unarchive: {src: /tmp/download, dest: /out/unnamed, remote_src: true}
    - unarchive: {src: local.zip, dest: /out/sent}
