description: Give the runtime the images that a node starts with, so that a registry problem shows before the join.

params:
  archives: { setting: image_archives }
  images: { setting: pull_images }
  needed:
    type: list
    default: []
    description: The cluster's images without which no node works.
  optional:
    type: list
    default: []
    description: The cluster's other images. If one cannot be pulled, that is only a warning.
  pulls_for_cluster: { setting: pull_cluster_images }
  store:
    type: string
    default: ""
    description: The runtime that gets the images. If it is empty, that is the one that serves the kubelet.
  auth_folder:
    type: path
    default: /var/lib/kubelet
    description: Where Docker's client finds the registries' logins.

tasks:
  - name: Find the runtime that serves the kubelet
    runtime_info:
      runtime: "{{ enlist_settings.container_runtime }}"
    register: runtimes

  - name: Import and pull the images
    container_images:
      runtime: "{{ store or runtimes.serves_kubelet }}"
      archives: "{{ archives }}"
      pull: "{{ (needed if pulls_for_cluster else []) + images }}"
      try_pull: "{{ optional if pulls_for_cluster else [] }}"
      auth_folder: "{{ auth_folder }}"
