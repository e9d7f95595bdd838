from decimal import Decimal

import jsonschema
import pytest

from tests.support.definitions import parameter
from toolbox_mcp.catalog.parameters import Signature
from toolbox_mcp.plugin import ArgumentError, Parameter


def signature(*parameters):
    return Signature([Parameter.model_validate(each) for each in parameters])


STRINGS = {"items": {"type": "string"}}


@pytest.mark.parametrize(
    ("declared", "given", "bound"),
    [
        (parameter("p", "integer"), 2.0, 2),
        (parameter("p", "integer"), 2**80, 2**80),
        (parameter("p", "integer"), f"{2**70}.0", 2**70),
        (parameter("p", "integer"), 1e23, 10**23),
        (parameter("p", "float"), 2, 2),
        (parameter("p", "map"), {"a": [1]}, {"a": [1]}),
        (parameter("p", required=False), None, None),
        (parameter("p", "boolean", default=False), None, False),
        (parameter("p", "float", default="0.50"), None, 0.5),
        (parameter("p", allowedValues=["red", "gr[ae]y"]), "grey", "grey"),
        (parameter("p", allowedValues=["C++"]), "C++", "C++"),
        (parameter("p", "integer", allowedValues=[1, "2"]), 2, 2),
        (parameter("p", "integer", excludedValues=[1]), 21, 21),
        (parameter("p", "integer", minValue=1, maxValue=1), 1, 1),
        (parameter("p", escape="single-quotes"), "o'k", "'o''k'"),
        (parameter("p", escape="square-brackets"), "[a]", "[[a]]]"),
        (parameter("p", "array", items={"type": "string", "escape": "backticks"}), ["a`"], ["`a```"]),
    ],
)
def test_a_sound_argument_binds(declared, given, bound):
    prepared = signature(declared)
    assert prepared.escape(prepared.bind({"p": given, "unknown": 1})) == {"p": bound}


def test_a_plugin_gets_floats_however_many_digits_were_sent():
    long = Decimal("0.50000000000000000001")
    bound = signature(parameter("p", "float"), parameter("m", "map")).bind({"p": long, "m": {"a": [long]}})
    assert bound == {"p": 0.5, "m": {"a": [0.5]}}


@pytest.mark.parametrize(
    ("declared", "given", "words"),
    [
        (parameter("p"), None, "is required"),
        *[
            (parameter("p", "integer", required=False), text, "must be an integer, not a")
            for text in ("", "null", "007", " 2", "0x10", "1_0", "2.5", "٣", "true", "9007199254740993.0")
        ],
        *[
            (parameter("p", "float"), text, "must be a number, not a string")
            for text in ("NaN", "1e999", "1e-999", "1,5", "0.12345678901234567890123")
        ],
        *[(parameter("p", "boolean"), text, "must be a boolean") for text in ("1", "yes", "")],
        *[(parameter("p", "array"), text, "must be an array") for text in ("a", "a,b", '"a"', "{}", "null")],
        (parameter("p", "array", of="integer"), f"[{'1,' * 50_000}1]", "must be an array"),
        (parameter("p", "map"), '{"a":' * 40 + "1" + "}" * 40, "must be an object"),
        (parameter("p", "array"), "[1]", "has an element that must be a string"),
        (parameter("p", "integer", maxValue=5), "6", "must be at most 5"),
        (parameter("p", "integer", allowedValues=[10, 20]), "30", "allowed: 10, 20"),
        (parameter("p", "array", items={"type": "integer", "allowedValues": [1]}), [2], "allowed: 1"),
        (parameter("p", "integer"), 2.5, "must be an integer"),
        (parameter("p", "integer"), True, "not a boolean"),
        (parameter("p", "float", maxValue=1), 1.5, "must be at most 1"),
        (parameter("p", "array", **STRINGS), ["a", 1], "has an element that must be a string"),
        (parameter("p", "map", valueType="integer"), {"a": "x"}, "has an element that must be an integer"),
        (parameter("p", allowedValues=["red", "blue"]), "bored", "allowed: red, blue"),
        (parameter("p", allowedValues=["[a-z]+"]), "a\n", "is not an allowed value"),
        (parameter("p", "integer", allowedValues=["1"]), 21, "is not an allowed value"),
        (parameter("p", "array", allowedValues=["a"], **STRINGS), ["a", "b"], "is not an allowed value"),
        (parameter("p", excludedValues=["drop"]), "a drop b", "is an excluded value"),
        (parameter("p", excludedValues=["(?i)drop"]), "a DROP b", "is an excluded value"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_faulty_argument_is_refused_with_the_reason(declared, given, words):
    with pytest.raises(ArgumentError, match=f'parameter "p" .*{words}'):
        signature(declared).bind({"p": given})


@pytest.mark.parametrize(
    ("declared", "text", "bound"),
    [
        (parameter("p", "integer"), "10", 10),
        (parameter("p", "integer"), "-2.0", -2),
        (parameter("p", "integer"), str(2**80 + 1), 2**80 + 1),
        (parameter("p", "float"), "0.10", 0.1),
        (parameter("p", "boolean"), "false", False),
        (parameter("p", "array", of="integer"), "[1, 2]", [1, 2]),
        (parameter("p", "array", of="integer"), ["1", 2], [1, 2]),
        (parameter("p", "array"), '["1"]', ["1"]),
        (parameter("p", "map"), '{"a": "1", "b": [true]}', {"a": "1", "b": [True]}),
        (parameter("p", "map", valueType="boolean"), {"a": "true"}, {"a": True}),
        (parameter("p"), "[1]", "[1]"),
    ],
)
def test_a_string_is_read_as_the_declared_type_where_that_is_exact(declared, text, bound):
    assert repr(signature(declared).bind({"p": text})["p"]) == repr(bound)
    assert repr(signature(declared | {"secure": True}).bind({}, {"p": text})["p"]) == repr(bound)


def test_a_claim_is_never_read_as_another_type():
    user = signature(parameter("user", "integer", authServices=[{"name": "sso", "field": "sub"}]))
    with pytest.raises(ArgumentError, match="must be an integer"):
        user.bind({}, claims_by_service={"sso": {"sub": "7"}})


@pytest.mark.parametrize(
    ("declared", "words"),
    [
        (parameter("p", "integer", allowedValues=[10, "20"]), "values: 10, 20"),
        (parameter("p", "float", allowedValues=[0.5]), "values: 0.5"),
        (parameter("p", "boolean", allowedValues=[True]), "values: true"),
        (parameter("p", allowedValues=["", "é"]), 'values: "", "é"'),
        (parameter("p", "array", items={"type": "integer", "allowedValues": [1, 2]}), "elements: 1, 2"),
        (parameter("p", "array", of="integer", allowedValues=[1, 2]), "elements: 1, 2"),
    ],
)
def test_allowed_values_that_clients_refuse_as_an_enum_are_named_in_the_description(declared, words):
    schema = signature(declared).input_schema()["properties"]["p"]
    assert schema["description"] == f"A value. Allowed {words}."
    assert "enum" not in str(schema)


def test_the_schema_is_valid_and_shows_what_the_model_may_choose():
    schema = signature(
        parameter("ratio", "float", minValue=0, maxValue=1, default=0.5),
        parameter("ids", "array", items={"type": "integer"}),
        parameter("prices", "map", valueType="float"),
        parameter("colour", allowedValues=["red", "blue"]),
        parameter("code", allowedValues=["[A-Z]{3}"], required=False),
        parameter("tenant", secure=True),
        parameter("again", valueFromParam="colour"),
    ).input_schema()
    jsonschema.Draft202012Validator.check_schema(schema)
    about = {"description": "A value."}
    assert schema == {
        "type": "object",
        "properties": {
            "ratio": {"type": "number", "minimum": 0, "maximum": 1, "default": 0.5} | about,
            "ids": {"type": "array", "items": {"type": "integer"}} | about,
            "prices": {"type": "object", "additionalProperties": {"type": "number"}} | about,
            "colour": {"type": "string", "enum": ["red", "blue"]} | about,
            "code": {"type": "string"} | about,
        },
        "required": ["ids", "prices", "colour"],
    }


GUARDED = signature(
    parameter("copy", valueFromParam="user"),
    parameter("user", authServices=[{"name": "sso", "field": "sub"}]),
    parameter("tenant", secure=True),
    parameter("page", "integer", default=1),
)
SECURE, CLAIMS = {"tenant": "t"}, {"sso": {"sub": "ana"}}


def test_a_claim_beats_the_callers_argument_also_in_a_copy():
    bound = GUARDED.bind({"user": "root"}, SECURE, {"page": "3"}, CLAIMS)
    assert bound == {"user": "ana", "copy": "ana", "tenant": "t", "page": 3}


@pytest.mark.parametrize(
    ("arguments", "from_url", "claims", "words"),
    [
        ({"copy": "root"}, {}, CLAIMS, "is derived"),
        ({"tenant": "x"}, {}, CLAIMS, "is secure"),
        ({"page": 1}, {"page": "2"}, CLAIMS, "is bound in the URL"),
        *[({}, {name: "x"}, CLAIMS, "cannot be set in the URL") for name in ("copy", "user", "tenant")],
        ({"user": "root"}, {}, {}, "needs a valid token from sso"),
        ({}, {}, {"sso": {}}, 'needs the claim "sub"'),
    ],
)
def test_a_protected_parameter_cannot_be_set_another_way(arguments, from_url, claims, words):
    with pytest.raises(ArgumentError, match=words):
        GUARDED.bind(arguments, SECURE, from_url, claims)
