- hosts: lab
  gather_subset: ["!all"]
  become: true
  tasks:
    - yum_repository: {name: second, description: Second, baseurl: "http://198.18.0.1/rpm/", gpgcheck: false, enabled: false, exclude: [a, b], priority: 5}
      register: repo_added
    - {yum_repository: {name: old, state: absent}, register: repo_removed}
    - {rpm_key: {key: /tmp/Release.key}, register: trusted}
    - {dnf: {name: [lab-hello-1.0, lab-virtual], disablerepo: "*", enablerepo: second, allow_downgrade: true}, register: installed}
    - {package: {name: lab-hello, state: latest}, register: upgraded}
    - {yum: {name: /tmp/lab-tool-1.0-1.noarch.rpm, disable_gpg_check: true}, register: from_file}
    - {dnf: {name: lab-provider, state: absent}, register: removed}
    - {dnf: {name: made-up}, ignore_errors: true, register: unknown}
