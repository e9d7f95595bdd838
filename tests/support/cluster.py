"""Drives the project's cluster with kubectl and helm, as a user would."""

import json
import os
import secrets
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass

from tests.support.programs import ROOT, program
from tests.support.waiting import eventually

CHART = ROOT / "charts/toolbox-operator"
PATIENCE = 120


def node_address():
    """Where pods reach a server that this process starts."""
    address = os.environ.get("TOOLBOX_NODE_ADDRESS")
    if address is None:
        raise RuntimeError(
            "this needs the cluster: use `make test-cluster`, or `scripts/cluster run COMMAND`"
        )
    return address


class CommandFailed(AssertionError):
    pass


def run(*command, stdin=None):
    # Outside `scripts/cluster run`, kubectl would act on the user's own cluster.
    node_address()
    done = subprocess.run(list(map(str, command)), input=stdin, text=True, capture_output=True, cwd=ROOT)
    if done.returncode:
        raise CommandFailed(f"{' '.join(map(str, command))}\n{done.stdout}{done.stderr}")
    return done.stdout


def kubectl(*arguments, stdin=None):
    return run(program("kubectl"), *arguments, stdin=stdin)


def helm(*arguments):
    return run(program("helm"), *arguments)


def pod_url(pod):
    return f"http://{pod['status']['podIP']}:5000/mcp"


@dataclass(frozen=True)
class Namespace:
    """Objects are named as kubectl names them: `tool/search-hotels`."""

    name: str

    def kubectl(self, *arguments, stdin=None):
        return kubectl("--namespace", self.name, *arguments, stdin=stdin)

    def apply(self, *objects):
        listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        self.kubectl("apply", "--server-side", "--force-conflicts", "--filename=-", stdin=listing)

    def patch(self, reference, change):
        self.kubectl("patch", reference, "--type=merge", "--patch", json.dumps(change))

    def delete(self, *references):
        self.kubectl("delete", *references)

    def get(self, reference):
        """The object, or None."""
        return json.loads(self.kubectl("get", reference, "--output=json", "--ignore-not-found") or "null")

    def list(self, kinds, *flags):
        return json.loads(self.kubectl("get", kinds, "--output=json", *flags))["items"]

    def conditions(self, reference):
        """The conditions by type, or none while they describe an older spec."""
        found = self.get(reference) or {}
        status = found.get("status", {})
        if not status or status.get("observedGeneration") != found["metadata"]["generation"]:
            return {}
        return {condition["type"]: condition for condition in status.get("conditions", [])}

    def wait_ready(self, *references, timeout=PATIENCE):
        try:
            self.kubectl("wait", "--for=condition=Ready", f"--timeout={timeout}s", *references)
        except CommandFailed as error:
            states = {reference: self.conditions(reference).get("Ready") for reference in references}
            raise CommandFailed(f"{error}{json.dumps(states, indent=2)}") from None

    def wait_unready(self, reference, saying, timeout=PATIENCE):
        """Waits for Ready=False with these words in its reason or message, and returns the condition."""
        seen = {}

        def says_so():
            seen.update(self.conditions(reference).get("Ready", {}))
            return seen.get("status") == "False" and saying in f"{seen['reason']} {seen['message']}"

        try:
            eventually(says_so, timeout=timeout, interval=0.3)
        except AssertionError:
            raise AssertionError(
                f"{reference} never said {saying!r}; its last condition was {seen}"
            ) from None
        return seen

    def wait_rollout(self, deployment):
        self.kubectl("rollout", "status", f"deployment/{deployment}", f"--timeout={PATIENCE}s")

    def pods(self, deployment="toolbox-default"):
        """A Deployment's pods, without those that are on their way out."""
        labels = self.get(f"deployment/{deployment}")["spec"]["selector"]["matchLabels"]
        pods = self.list("pods", "--selector", ",".join(f"{key}={value}" for key, value in labels.items()))
        return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    def containers(self, deployment="toolbox-default"):
        """Changes whenever a pod is replaced or a container restarts."""
        statuses = (pod["status"]["containerStatuses"] for pod in self.pods(deployment))
        return {status["containerID"] for of_pod in statuses for status in of_pod}

    def logs(self, deployment="toolbox-default"):
        return "".join(self.kubectl("logs", pod["metadata"]["name"]) for pod in self.pods(deployment))

    def url(self, toolbox="default"):
        """The MCP endpoint with every tool, through the Service."""
        return f"http://toolbox-{toolbox}.{self.name}.svc:5000/mcp"

    def pod_urls(self, toolbox="default"):
        return [pod_url(pod) for pod in self.pods(f"toolbox-{toolbox}")]


@contextmanager
def new_namespace(prefix="test"):
    """A namespace that admits only pods of the `restricted` Pod Security level."""
    namespace = Namespace(f"{prefix}-{secrets.token_hex(3)}")
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    namespace.apply(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace.name, "labels": labels}}
    )
    try:
        yield namespace
    finally:
        kubectl("delete", "namespace", namespace.name, "--wait=false", "--ignore-not-found")
