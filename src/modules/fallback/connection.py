"""Passes Ansible's commands to enlist, which runs them over its own connection to the host."""

import base64
import json
import os
import shlex
import socket

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.connection import ConnectionBase


class Connection(ConnectionBase):
    transport = "enlist"
    has_pipelining = True
    # A module and its arguments then travel on stdin, and are not written to the host's disk.
    always_pipeline_modules = True

    def is_pipelining_enabled(self, wrap_async=False):
        return True

    def _connect(self):
        self._connected = True
        return self

    def close(self):
        self._connected = False

    def exec_command(self, cmd, in_data=None, sudoable=True):
        request = {"command": cmd, "stdin": base64.b64encode(in_data or b"").decode()}
        with socket.socket(socket.AF_UNIX) as channel:
            channel.connect(os.path.join(os.environ["ENLIST_WORKSPACE"], "socket"))
            channel.sendall(json.dumps(request).encode())
            channel.shutdown(socket.SHUT_WR)
            answer = channel.makefile("rb").read()
        if not answer:
            raise AnsibleConnectionFailure("enlist has ended the task")
        reply = json.loads(answer)
        return reply["status"], base64.b64decode(reply["stdout"]), base64.b64decode(reply["stderr"])

    def transfer(self, command, data=None):
        status, stdout, stderr = self.exec_command(command, data)
        if status != 0:
            raise AnsibleError("cannot copy a file: " + stderr.decode("utf-8", "replace"))
        return stdout

    def put_file(self, in_path, out_path):
        with open(in_path, "rb") as source:
            self.transfer("umask 077; cat >" + shlex.quote(out_path), source.read())

    def fetch_file(self, in_path, out_path):
        content = self.transfer("cat <" + shlex.quote(in_path))
        with open(out_path, "wb") as target:
            target.write(content)
