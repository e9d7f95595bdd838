"""Writes manifests as YAML."""

from typing import Any

import yaml


class PlainDumper(yaml.SafeDumper):
    """A value that stands in two places is written out in both, and not as an alias."""

    def ignore_aliases(self, data: Any) -> bool:
        return True
