# yaml-language-server: $schema=../../schemas/template.schema.json

description: Set the message of the day.

params:
  text:
    type: string
    description: What it says.

tasks:
  - name: Write the message of the day
    copy: { dest: /etc/motd, content: "{{ text }}\n", mode: "0644", follow: true }
