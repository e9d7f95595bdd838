"""The operator as `scripts/cluster deploy` installs it."""

import json
import tempfile
from contextlib import contextmanager

from tests.support.cluster import CHART, Namespace, helm
from tests.support.waiting import eventually

RELEASE = "toolbox-operator"
SYSTEM = Namespace("toolbox-system")


def leader():
    """The pod that holds the Lease."""

    def holding_pod():
        holder = SYSTEM.get("lease/toolbox-operator")["spec"].get("holderIdentity")
        return next((pod for pod in SYSTEM.pods(RELEASE) if pod["metadata"]["name"] == holder), None)

    return eventually(holding_pod, timeout=60, interval=0.5)


def scale(replicas):
    SYSTEM.kubectl("scale", f"deployment/{RELEASE}", f"--replicas={replicas}")
    eventually(lambda: len(SYSTEM.list("pods")) == replicas, timeout=60, interval=0.5)
    SYSTEM.wait_rollout(RELEASE)


@contextmanager
def stopped():
    replicas = SYSTEM.get(f"deployment/{RELEASE}")["spec"]["replicas"]
    try:
        scale(0)
        yield
    finally:
        scale(replicas)


def release(*arguments):
    return helm(*arguments, "--namespace", SYSTEM.name)


def install(values, *flags, chart=CHART):
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(values, file)
        file.flush()
        release("upgrade", "--install", RELEASE, chart, "--values", file.name, *flags)
    SYSTEM.wait_rollout(RELEASE)
    replicas = SYSTEM.get(f"deployment/{RELEASE}")["spec"]["replicas"]
    eventually(lambda: len(SYSTEM.list("pods")) == replicas, timeout=60, interval=0.5)


@contextmanager
def restored_afterwards():
    """Yields the release's values, and installs them again at the end."""
    values = json.loads(release("get", "values", RELEASE, "--output=json"))
    try:
        yield values
    finally:
        install(values)
