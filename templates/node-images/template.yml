description: Give the runtime the images that a node starts with, so that a bad registry fails ahead of the join.

params:
  archives:
    type: list
    default: "{{ image_archives | default([]) }}"
    description: Tar files of images on the controller. A host that has the images is not sent the file.
  images:
    type: list
    default: "{{ pull_images | default([]) }}"
    description: The operator's images to pull.
  needed:
    type: list
    default: []
    description: The cluster's images without which no node works.
  optional:
    type: list
    default: []
    description: The cluster's other images. One that cannot be pulled is a warning.
  pulls_for_cluster:
    type: bool
    default: "{{ pull_cluster_images | default(true) }}"
    description: Whether to pull those two lists. Turn it off where only the kubelet can log in, through a credential provider.
  store:
    type: string
    default: ""
    description: The runtime that gets the images. Empty takes the one that serves the kubelet.
  auth_folder:
    type: path
    default: /var/lib/kubelet
    description: Where docker's client finds the registries' logins.

tasks:
  - name: See which runtime serves the kubelet
    runtime_info:
      runtime: "{{ omit if container_runtime | default('auto') == 'auto' else container_runtime }}"
    register: runtimes

  - name: Import and pull the images
    container_images:
      runtime: "{{ store or runtimes.serves_kubelet }}"
      archives: "{{ archives }}"
      pull: "{{ (needed if pulls_for_cluster else []) + images }}"
      try_pull: "{{ optional if pulls_for_cluster else [] }}"
      auth_folder: "{{ auth_folder }}"
