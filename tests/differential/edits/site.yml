- hosts: lab
  gather_facts: false
  become: true
  tasks:
    - {lineinfile: {path: /out/crlf, regexp: "^k=", line: k=2, backup: true}, register: line_replaced}
    - {lineinfile: {path: /out/crlf, line: first, insertbefore: "^z", validate: grep -q first %s}, register: line_added}
    - {lineinfile: {path: /out/open, regexp: '^(b)=\d', line: '\1=9', backrefs: true}, register: line_filled}
    - {lineinfile: {path: /out/open, search_string: "a=", state: absent}, register: line_removed}
    - {lineinfile: {path: /out/made/f, line: x, create: true, owner: ops}, register: line_created}
    - {lineinfile: {path: /out/none, line: x}, ignore_errors: true, register: line_failed}
    - {blockinfile: {path: /out/open, block: "one\ntwo\n", insertafter: "^b", append_newline: true}, register: block_added}
    - {blockinfile: {path: /out/marked, marker: "# {mark} old", state: absent}, register: block_removed}
    - {replace: {path: /out/open, regexp: "^(c)=3$", replace: '\g<1>=4', after: one}, register: replaced}
    - ini_file: {path: /out/c.ini, section: a, option: "off", value: "1"}
      register: option_revived
    - community.general.ini_file: {path: /out/c.ini, section: a, option: many, values: ["2", "3"]}
    - ini_file: {path: /out/c.ini, section: a, option: keep, value: "1", ignore_spaces: true}
    - ini_file: {path: /out/c.ini, section: a, option: bare, allow_no_value: true}
    - ini_file: {path: /out/c.ini, option: top, value: x, no_extra_spaces: true}
    - {ini_file: {path: /out/c.ini, section: old, state: absent}, register: section_removed}
    - ini_file: {path: /out/c.ini, section: z, option: gone, state: absent}
    - ini_file: {path: /out/c.ini, section: new, option: k, value: v, exclusive: false}
    - {ini_file: {path: /out/ini/new.ini, section: s, option: k, value: v, mode: "0600"}, register: ini_created}
    - get_url:
        url: http://198.18.0.1/file
        dest: /out/download
        checksum: sha1:a9993e364706816aba3e25717850c26c9cd0d89d
        mode: "0640"
      register: downloaded
    - {unarchive: {src: /tmp/a.tar, dest: /out/unpacked, remote_src: true, creates: /out/unpacked/crlf}, register: guarded}
    - {copy: {dest: /out/crlf, content: other, force: false}, register: kept}
    - {stat: {path: /out/none}, register: missing}
    - {fetch: {src: /out/open, dest: fetched/, flat: true}, register: flat}
