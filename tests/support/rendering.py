"""Renders manifests as the operator would, with no cluster."""

import msgspec

from tests.support.cluster_objects import custom, toolbox
from toolbox_operator.api.objects import Object, secret_data
from toolbox_operator.render.environment import Environment
from toolbox_operator.render.namespace import render_namespace

SEED = "5eed" * 16


def database(name="db", /, **spec):
    return custom(
        "Source", name, **{"type": "postgres", "host": "db.test", "database": "hotels", "user": "app", **spec}
    )


def with_metadata(manifest, **metadata):
    return manifest | {"metadata": manifest["metadata"] | metadata}


def as_objects(manifests):
    """Each is a second younger than the one before it."""
    objects = []
    for index, manifest in enumerate(manifests):
        metadata = {"namespace": "travel", "generation": 1, "creationTimestamp": f"{index:06}"}
        fields = manifest | {"metadata": metadata | manifest["metadata"]}
        if "stringData" in fields:
            fields["data"] = secret_data(fields["stringData"])
        objects.append(msgspec.json.decode(msgspec.json.encode(fields), type=Object))
    return objects


def render_all(*manifests, previous=None, **environment):
    objects = as_objects(manifests)
    seeds = {each.name: SEED for each in objects if each.kind == "Toolbox"}
    return render_namespace(objects, Environment(**{"seeds": seeds, **environment}), previous)


def render(*manifests, **environment):
    """The one Toolbox; a plain one is added if the manifests have none."""
    added = [] if any(each["kind"] == "Toolbox" for each in manifests) else [toolbox()]
    (rendered,) = render_all(*manifests, *added, **environment).toolboxes
    return rendered


def bodies(rendered):
    return {document.id: document.body for document in rendered.package.catalog.documents}


def credentials(rendered, id):
    return {".".join(map(str, each.path)): each.value for each in rendered.package.credentials.values[id]}


def child(rendered, kind):
    return next((each for each in rendered.children if each["kind"] == kind), None)


def reason(rendered, id):
    problem = rendered.entries[id].problem
    return problem and problem.reason
