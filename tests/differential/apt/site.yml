- hosts: lab
  gather_subset: ["!all"]
  become: true
  tasks:
    - {apt_repository: {repo: "deb [trusted=yes] http://198.18.0.1/old/ ./", state: absent, update_cache: false}, register: repo_removed}
    - {apt: {name: [tree, ethtool], update_cache: true, install_recommends: false}, register: installed}
    - {apt: {update_cache: true, cache_valid_time: 3600}, register: fresh}
    - {package: {name: hello, state: latest}, register: upgraded}
    - {apt: {deb: /tmp/local.deb}, register: from_file}
    - {apt: {name: stale, state: absent, purge: true}, register: purged}
    - {apt: {name: made-up}, ignore_errors: true, register: unknown}
    - {apt_repository: {repo: "deb [trusted=yes] http://198.18.0.1/kubernetes/v1.34/deb/ /", update_cache: false}, register: repo_added}
    - apt_repository: {repo: "deb [trusted=yes] http://198.18.0.1/debian/. ./", filename: own, mode: "0640", update_cache: false}
