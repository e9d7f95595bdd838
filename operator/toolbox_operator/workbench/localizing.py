"""Adapts objects to a machine that is no pod."""

from pathlib import Path, PurePosixPath
from typing import Any

import msgspec

from toolbox_mcp.catalog.rendered import DATA_FOLDER
from toolbox_operator.api.kinds import RESOURCE, SOURCE, TOOLBOX
from toolbox_operator.api.objects import Object

# What a Source may reach from a pod, and this machine, where the author's own API is likely to run.
_NEARBY = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "127.0.0.0/8", "::1/128")
_NEEDS_A_CLUSTER = ("tls", "ingress", "httpRoute", "service", "telemetry")


def localized(target: Object, data_folder: Path) -> Object:
    """`data_folder` stands for the pods' /data."""
    spec = dict(target.spec)
    if target.kind == TOOLBOX.name:
        spec = {key: value for key, value in spec.items() if key not in _NEEDS_A_CLUSTER}
    elif target.kind == RESOURCE.name and "path" in spec:
        spec["path"] = _local_path(spec["path"], data_folder)
    elif target.kind == SOURCE.name:
        if spec.get("type") == "sqlite" and spec.get("database", ":memory:") != ":memory:":
            spec["database"] = _local_path(spec["database"], data_folder)
        if spec.get("type") == "http":
            spec.setdefault("allowedIpRanges", list(_NEARBY))
        if isinstance(spec.get("credentials"), dict) and "managed" in spec["credentials"]:
            # A preview changes no database, so it creates no login.
            spec["credentials"] = {"secretRef": {"name": target.name}}
    return msgspec.structs.replace(target, spec=spec)


def _local_path(path: Any, data_folder: Path) -> str:
    in_pod = PurePosixPath(str(path))
    return str(
        data_folder / (in_pod.relative_to(DATA_FOLDER) if in_pod.is_relative_to(DATA_FOLDER) else in_pod)
    )
