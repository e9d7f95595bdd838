"""Judges imported manifests by the operator's own rules, so that a fault shows before they are applied."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from toolbox_mcp.catalog.problems import Problem
from toolbox_mcp.catalog.yaml_text import Lines
from toolbox_operator.api.objects import Object
from toolbox_operator.manifests.reading import Manifest
from toolbox_operator.manifests.validation import validate
from toolbox_operator.render.environment import Environment


def faults_in(manifests: Sequence[Mapping[str, Any]]) -> Iterator[Problem]:
    objects = [Manifest(msgspec.convert(each, Object), "", Lines(0, {})) for each in manifests]
    yield from validate(objects, Environment(stand_ins=True))
