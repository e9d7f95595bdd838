"""A Tool with steps, once or approval, on its way into a catalog."""

import pytest

from tests.support.cluster_objects import custom, toolbox
from tests.support.rendering import database, render

CORP = custom("AuthService", "corp", type="generic", audience="a", authorizationServer="https://a.example")
STEP = {"statement": "UPDATE account SET balance = 0"}


def entry(**fields):
    tool = custom("Tool", "t", type="postgres-sql", source="db", description="T.", **fields)
    return render(toolbox(access="Open"), CORP, database(journal={}), tool).entries["Tool/t"]


def test_each_guard_stays_in_the_tools_body_where_an_older_pod_refuses_it():
    guards = {
        "steps": [STEP],
        "once": {},
        "approval": {"approvers": [{"groups": ["managers"]}]},
        "confirm": {"message": "Sure?", "show": {"statement": "SELECT 1"}},
    }
    rendered = entry(**guards)
    assert rendered.problem is None
    assert guards.items() <= rendered.body.items()


@pytest.mark.parametrize(
    ("fields", "key"),
    [
        ({"once": None}, "once"),
        ({"approval": None}, "approval"),
        ({"steps": [STEP | {"expect": None}]}, "expect"),
        ({"approval": {"approvers": [{"authService": "corp", "groups": None}]}}, "groups"),
    ],
)
def test_a_blank_guard_is_refused(fields, key):
    assert f"{key} is blank" in entry(**{"steps": [STEP]} | fields).problem.message


def test_a_password_in_a_step_goes_to_the_secret():
    rendered = entry(steps=[{"statement": "SELECT remote('host=db password=Xk29dkq81mZp')"}])
    assert rendered.problem is None
    assert "Xk29dkq81mZp" not in str(rendered.body)
    assert [each.path for each in rendered.credentials] == [("steps", 0, "statement")]
