#!/bin/sh
# WANT_JSON
printf '{"ansible_facts": {"own_colour": "%s %s"}}' "$(sed 's/.*"name": "\([a-z]*\)".*/\1/' "$1")" "$(id -un)"
