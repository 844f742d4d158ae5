- hosts: lab
  gather_subset: ["!all"]
  become: true
  tasks:
    - dnf: {name: [lab-tool], state: latest, update_only: true}
    - {dnf: {name: "*", state: latest, allowerasing: true, nobest: true}, register: upgraded}
    - {dnf: {autoremove: true}, register: tidied}
    - {dnf: {name: "http://198.18.0.1/rpm/noarch/lab-tool-1.0-1.noarch.rpm", disable_gpg_check: true}, register: from_url}
    - {package_facts: {manager: rpm}, register: listed}
