description: Check the inventory's settings, and the files that they name, before any host is changed.

tasks:
  # Later tasks mix these with facts, so a wrong value would otherwise show only in the middle of the run.
  - name: Check the settings
    check_settings:

  # A value may read what a later task registers. It is then left to the task that uses it.
  - name: Check the settings for proxy and images
    site_check:
      http_proxy: "{{ enlist_settings.http_proxy | default(omit) }}"
      https_proxy: "{{ enlist_settings.https_proxy | default(omit) }}"
      no_proxy: "{{ enlist_settings.no_proxy | default(omit) }}"
      certificates: "{{ enlist_settings.ca_certificates | default(omit) }}"
      registries: "{{ enlist_settings.registries | default(omit) }}"
      archives: "{{ enlist_settings.image_archives | default(omit) }}"
      pull: "{{ enlist_settings.pull_images | default(omit) }}"

  - name: Check that the repo files have a source
    assert:
      that: enlist_settings.repo_files_from != ''
      fail_msg: There is no host to copy `repo_files` from. List one in `nodes`, or set `repo_files_from`.
    when: enlist_settings.repo_files | length > 0
