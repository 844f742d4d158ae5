"""Prints one JSON document for enlist: a task's result, or which modules Ansible has."""

import json
import os
import re
import sys

from ansible.module_utils import basic
from ansible.plugins.callback import CallbackBase
from ansible.plugins.loader import action_loader, module_loader


def describe(name):
    for loader in (module_loader, action_loader):
        try:
            path = loader.find_plugin(name)
        except Exception:
            # Ansible raises an error for a module that has been removed.
            continue
        if path:
            with open(path, "rb") as source:
                return {"may_set_facts": bool(re.search(rb"ansible_facts[\"'= :]", source.read()))}
    return None


def as_json(value):
    if isinstance(value, bytes):
        return value.decode("utf-8", "replace")
    if isinstance(value, (set, frozenset)):
        return list(value)
    # Since ansible-core 2.19, a warning is an object with an event.
    return getattr(getattr(value, "event", None), "msg", None) or str(value)


def send(document):
    sys.stdout.write(json.dumps(document, default=as_json) + "\n")
    sys.stdout.flush()


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "stdout"
    CALLBACK_NAME = "enlist"

    def v2_playbook_on_start(self, playbook):
        path = os.path.join(os.environ["ENLIST_WORKSPACE"], "question.json")
        if os.path.exists(path):
            with open(path, encoding="utf-8") as question:
                modules = {name: describe(name) for name in json.load(question)}
            send({"modules": modules, "oldest_python": getattr(basic, "_PY_MIN", None)})

    def report(self, result, **status):
        fields = result.result if hasattr(result, "result") else result._result
        send(dict(fields, **status))

    def v2_runner_on_ok(self, result):
        self.report(result, failed=False)

    def v2_runner_on_failed(self, result, ignore_errors=False):
        self.report(result, failed=True)

    def v2_runner_on_unreachable(self, result):
        self.report(result, failed=True)

    def v2_runner_on_skipped(self, result):
        self.report(result, skipped=True)
