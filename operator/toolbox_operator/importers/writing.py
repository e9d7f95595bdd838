"""Manifests as YAML that reads well, and that kubectl reads as it was meant."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import yaml

from toolbox_operator.api.dumping import PlainDumper

# kubectl reads these as booleans and numbers, though PyYAML does not.
_NEEDS_QUOTES = re.compile(r"[yYnN]|[-+.]?[0-9][0-9a-fA-FxXoO_.+-]*")


class _Dumper(PlainDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = "|" if "\n" in text else "'" if _NEEDS_QUOTES.fullmatch(text) else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def as_yaml(manifests: Iterable[Mapping[str, Any]]) -> str:
    return yaml.dump_all(manifests, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)
