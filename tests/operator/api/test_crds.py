from pathlib import Path

import pytest
from pydantic import Field

from toolbox_mcp.catalog.types import source_type
from toolbox_mcp.plugin import Model
from toolbox_mcp.sources.registry import NATIVE_SOURCES
from toolbox_operator.api.crds import chart_files, crd_files, structural_schema
from toolbox_operator.api.kinds import OWN_KIND_BY_NAME
from toolbox_operator.api.references import Selector

ROOT = Path(__file__).parents[3]


def nodes(schema, path=""):
    yield path, schema
    for name, field in schema.get("properties", {}).items():
        yield from nodes(field, f"{path}.{name}")
    for key in ("items", "additionalProperties"):
        if key in schema:
            yield from nodes(schema[key], f"{path}[]")


def shape(schema):
    return {path: node.get("type") for path, node in nodes(schema)}


@pytest.mark.parametrize(
    ("folder", "generate"), [("crds", crd_files), ("charts/toolbox-operator/templates/crds", chart_files)]
)
def test_the_committed_crds_are_what_the_models_give(folder, generate):
    committed = {path.name: path.read_text("utf-8") for path in (ROOT / folder).glob("*s.yaml")}
    assert committed == generate(), "run `make crds`"


@pytest.mark.parametrize("definition", OWN_KIND_BY_NAME.values(), ids=OWN_KIND_BY_NAME)
def test_every_field_is_described_and_none_is_defaulted_by_the_api_server(definition):
    for model in (definition.spec, definition.status):
        fields = [each for each in nodes(structural_schema(model)) if each[0] and not each[0].endswith("[]")]
        assert [path for path, node in fields if not node.get("description")] == []
        assert [path for path, node in fields if "default" in node] == []


@pytest.mark.parametrize("name", NATIVE_SOURCES)
def test_the_kinds_have_every_field_of_a_native_type_in_the_same_shape(name):
    source = source_type(name)
    expected = {"Source": shape(structural_schema(source.config)), "Tool": {}}
    for tool in source.tools.values():
        expected["Tool"] |= shape(structural_schema(tool.config))
    from_elsewhere = {
        "Source": {".name", ".password", ".tls.ca", ".tls.cert", ".tls.key"},
        "Tool": {".labels", ".labels[]"},
    }

    for kind, fields in expected.items():
        offered = shape(structural_schema(OWN_KIND_BY_NAME[kind].spec))
        lacking = {path for path, _ in fields.items() - offered.items()}
        # The operator renders rowIdentity from credentials.managed.rows.
        assert {path for path in lacking if not path.startswith(".rowIdentity")} <= from_elsewhere[kind]


def test_a_union_that_a_crd_cannot_express_is_refused():
    class Either(Model):
        value: str | list[str] = Field(description="One or several.")

    with pytest.raises(TypeError, match="cannot express"):
        structural_schema(Either)


@pytest.mark.parametrize(
    ("operator", "values", "matching"),
    [("In", ["a"], "a"), ("NotIn", ["a"], "b-"), ("Exists", [], "ab"), ("DoesNotExist", [], "-")],
)
def test_selectors_match_as_in_kubernetes(operator, values, matching):
    selector = Selector(matchExpressions=[{"key": "team", "operator": operator, "values": values}])
    labels = {"a": {"team": "a"}, "b": {"team": "b"}, "-": {}}

    assert "".join(name for name, each in labels.items() if selector.matches(each)) == matching
