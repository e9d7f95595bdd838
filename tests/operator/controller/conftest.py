"""The controller's decisions, against an API server in memory. tests/cluster runs them against a real one."""

import asyncio
import itertools

import msgspec
import pytest

from toolbox_operator.api.objects import Object
from toolbox_operator.controller.client import ApiError
from toolbox_operator.render.access_record import ACCESS_RECORD_NAME
from toolbox_operator.render.default_toolbox import NO_DEFAULT_NAME


class MemoryCluster:
    """One namespace, behind the methods of `Cluster`. A write raises the next of any `faults`."""

    def __init__(self):
        self.objects = {}
        self.lists = []
        self.writes = []
        self.faults = []
        self._versions = itertools.count(1)

    def store(self, manifest):
        metadata = {"namespace": "travel", "uid": f"{manifest['kind']}-{manifest['metadata']['name']}"}
        metadata |= manifest["metadata"] | {"resourceVersion": str(next(self._versions))}
        stored = msgspec.json.decode(msgspec.json.encode(manifest | {"metadata": metadata}), type=Object)
        self.objects[stored.id] = stored
        return stored

    def written(self, kind):
        """But for the records of what the namespace has had."""
        records = (NO_DEFAULT_NAME, ACCESS_RECORD_NAME)
        writes = (each for each in self.writes if each["metadata"]["name"] not in records)
        return [each for each in writes if each["kind"] == kind]

    def with_own_slot(self, timeout):
        return self

    async def list(self, kind, namespace, not_older_than=None):
        self.lists.append(kind.name)
        return [each for each in self.objects.values() if each.kind == kind.name]

    async def get(self, kind, namespace, name):
        return self.objects.get(f"{kind.name}/{name}")

    async def create(self, kind, namespace, fields):
        name = fields["metadata"].get("name") or f"generated-{len(self.writes)}"
        return self._write({**fields, "kind": kind.name, "metadata": fields["metadata"] | {"name": name}})

    async def apply(self, kind, namespace, manifest, manager="toolbox-operator"):
        if manager != "toolbox-operator":
            # Another manager's apply leaves the operator's fields as they are.
            return self.writes.append({**manifest, "manager": manager})
        return self._write({**manifest, "manager": manager})

    async def replace_status(self, kind, target, status):
        return self._write(msgspec.to_builtins(target) | {"status": status})

    async def request(self, method, path, body):
        assert method == "PUT"
        held = self.objects[f"{body['kind']}/{body['metadata']['name']}"]
        if held.metadata.resource_version != body["metadata"]["resourceVersion"]:
            raise ApiError(409, "the object has been modified")
        return msgspec.json.encode(self._write(body))

    def _write(self, manifest):
        if self.faults:
            raise self.faults.pop(0)
        self.writes.append(manifest)
        return self.store(manifest)


@pytest.fixture
def cluster():
    return MemoryCluster()


@pytest.fixture
async def start():
    """Runs a coroutine beside the test, until the test ends."""
    tasks = []

    def started(coroutine):
        tasks.append(asyncio.create_task(coroutine))
        return tasks[-1]

    yield started
    for task in tasks:
        task.cancel()
    outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    assert [each for each in outcomes if isinstance(each, Exception)] == []


@pytest.fixture
def until():
    async def holds(condition):
        async with asyncio.timeout(20):
            while not condition():
                await asyncio.sleep(0.005)

    return holds
