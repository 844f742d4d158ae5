- hosts: lab
  gather_facts: false
  become: true
  vars: {repository: "http://198.18.0.1/kubernetes/v1.34/deb/"}
  tasks:
    - {dpkg_selections: {name: tree, selection: hold}, register: held}
    - {apt: {autoremove: true}, register: tidied}
    - apt: {name: leaving, state: absent, autoremove: true, purge: true}
    - {apt: {upgrade: dist, dpkg_options: force-confnew}, register: upgraded}
    - apt: {name: "*", state: latest, force_apt_get: true}
    - apt: {name: ethtool, state: latest, only_upgrade: true}
    - {apt: {deb: "http://127.0.0.1:8080/remote.deb"}, register: from_url}
    - {dpkg_selections: {name: remote, selection: deinstall}, register: deselected}

    - {apt_key: {url: "{{ repository }}Release.key"}, register: trusted}
    - {apt_key: {file: /tmp/stable.gpg, keyring: /etc/apt/trusted.gpg.d/own.gpg, id: F8D2585B8783D481}, register: in_keyring}
    - {apt_key: {id: 254CF3B5AEC0A8F0, state: absent}, register: distrusted}
    - {apt_repository: {repo: "deb {{ repository }} /", filename: signed}, register: listed}
    - {shell: "apt-cache madison kubeadm >/out/offered", changed_when: false}
    - {apt_key: {id: "0x8783D481", keyring: /etc/apt/trusted.gpg.d/own.gpg}, register: by_short_id}
    - copy: {dest: /etc/apt/sources.list.d/broken.list, content: "deb http://127.0.0.1:8080/none ./\n"}
    - {apt_repository: {repo: "deb {{ repository }} /", state: absent, update_cache_retries: 1, update_cache_retry_max_delay: 1}, ignore_errors: true}
    - {apt_repository: {repo: "deb-src {{ repository }} /", filename: more, update_cache_retries: 1, update_cache_retry_max_delay: 1}, ignore_errors: true}
    - file: {path: /etc/apt/sources.list.d/broken.list, state: absent}

    - deb822_repository: {name: flags, uris: [http://198.18.0.1/a, http://198.18.0.1/b], suites: a, components: [b, c], enabled: no, trusted: yes, by_hash: no, date_max_future: 5, languages: en, signed_by: /tmp/stable.gpg}
      register: flags
    - deb822_repository: {name: My_own repo, uris: "http://198.18.0.1/other", suites: [a, b], components: main, architectures: amd64, enabled: false, signed_by: "http://127.0.0.1:8080/Release.key"}
      register: stanza
    - deb822_repository: {name: inline, types: [deb, deb-src], uris: "http://198.18.0.1/third", suites: ./, enabled: false, mode: "0640", signed_by: "-----BEGIN\n\nabc\n-----END\n"}
    - {deb822_repository: {name: gone, state: absent}, register: no_stanza}

    - {debconf: {name: lab, question: lab/colour, vtype: string, value: dark blue}, register: answered}
    - debconf: {name: lab, question: lab/sure, vtype: boolean, value: true}
    - debconf: {name: lab, question: lab/many, vtype: multiselect, value: [b, a]}
    - debconf: {name: lab, question: lab/word, vtype: password, value: open sesame}
    - {debconf: {name: lab}, register: answers}
    - {dpkg_selections: {name: made-up, selection: hold}, ignore_errors: true, register: unknown}
