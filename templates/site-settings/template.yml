description: Check the inventory's proxy, authorities, registries and images, and their files, before any host is changed.

tasks:
  - name: Check the settings for proxy and images
    site_check:
      http_proxy: "{{ http_proxy | default('') }}"
      https_proxy: "{{ https_proxy | default('') }}"
      no_proxy: "{{ no_proxy | default([]) }}"
      certificates: "{{ ca_certificates | default([]) }}"
      registries: "{{ registries | default([]) }}"
      archives: "{{ image_archives | default([]) }}"
      pull: "{{ pull_images | default([]) }}"
