"""The user's own kubectl, which already knows their contexts, proxies and login plugins."""

import contextlib
import re
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import msgspec

from toolbox_mcp.plugin.errors import ToolboxError
from toolbox_operator.api.kinds import Kind
from toolbox_operator.api.objects import Object


class WorkbenchError(ToolboxError):
    """A Toolset cannot be found, reached or called."""


@dataclass(frozen=True, slots=True)
class Forward:
    port: int
    process: "subprocess.Popen[str]"


@dataclass(frozen=True, slots=True)
class Kubectl:
    namespace: str | None = None
    context: str | None = None
    kubeconfig: str | None = None

    def get(self, *kinds: Kind, all_namespaces: bool = False, selector: str = "") -> list[Object]:
        flags = [*(["--all-namespaces"] if all_namespaces else []), f"--selector={selector}"]
        return msgspec.convert(self.read(",".join(kind.resource for kind in kinds), *flags), list[Object])

    def read(self, *arguments: str) -> list[dict[str, Any]]:
        """The objects that `kubectl get` finds."""
        output = self._output("get", "--output=json", "--request-timeout=30s", *arguments)
        found: dict[str, Any] = msgspec.json.decode(output or '{"items": []}')
        return (found["items"] or []) if "items" in found else [found]

    def current_namespace(self) -> str:
        return (
            self.namespace
            or self._output("config", "view", "--minify", "--output=jsonpath={..namespace}")
            or "default"
        )

    @contextlib.contextmanager
    def port_forward(self, service: str, local_port: int, port: int) -> Iterator[Forward]:
        """A `local_port` of 0 takes any that is free."""
        with tempfile.TemporaryFile("w+") as errors:
            ports = f"{local_port or ''}:{port}"
            process = self._start(
                "port-forward", "--address=127.0.0.1", f"service/{service}", ports, stderr=errors
            )
            try:
                assert process.stdout is not None
                listening = re.search(r"127\.0\.0\.1:(\d+)", process.stdout.readline())
                if not listening:
                    process.wait()
                    errors.seek(0)
                    raise WorkbenchError(f"cannot forward to {service}: {_last_line(errors.read())}")
                # kubectl prints a line for each connection, and would stop once the pipe was full.
                threading.Thread(target=_discard, args=(process.stdout,), daemon=True).start()
                yield Forward(int(listening[1]), process)
            finally:
                process.terminate()
                process.wait()

    def _output(self, *arguments: str) -> str:
        process = self._start(*arguments, stderr=subprocess.PIPE)
        output, errors = process.communicate()
        if process.returncode:
            raise WorkbenchError(_last_line(errors))
        return output

    def _start(self, *arguments: str, stderr: Any) -> "subprocess.Popen[str]":
        given = {"namespace": self.namespace, "context": self.context, "kubeconfig": self.kubeconfig}
        flags = [f"--{name}={value}" for name, value in given.items() if value]
        try:
            return subprocess.Popen(
                ["kubectl", *flags, *arguments], stdout=subprocess.PIPE, stderr=stderr, text=True
            )
        except FileNotFoundError:
            raise WorkbenchError("this command needs kubectl on the PATH") from None


def _discard(lines: IO[str]) -> None:
    with lines:
        for _ in lines:
            pass


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].removeprefix("error: ")
