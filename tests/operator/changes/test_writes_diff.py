"""What `diff` says of a change to a guarded write."""

import pytest

from tests.support.accounts import MANAGERS
from tests.support.cluster_objects import custom, toolbox
from tests.support.rendering import database

STEP = {"statement": "UPDATE account SET balance = 0", "expect": {"rowsAffected": 1}}
ASKS = {"message": "Sure?"}
APPROVAL = {"approvers": MANAGERS, "condition": "claims.level < 3"}
CORP = custom("AuthService", "corp", type="generic", audience="a", authorizationServer="https://a.example")


def objects(journal=None, **changes):
    confirm = ASKS | {"show": {"statement": "SELECT balance FROM account"}}
    fields = {"steps": [STEP], "confirm": confirm, "once": {}, "approval": APPROVAL} | changes
    spec = {key: value for key, value in fields.items() if value is not None}
    tool = custom("Tool", "zero", type="postgres-sql", source="db", description="Zero.", **spec)
    return [toolbox(access="Open"), CORP, database(journal=journal or {}), tool]


@pytest.mark.parametrize(
    ("change", "severity", "sentence"),
    [
        ({"steps": [{"statement": STEP["statement"]}]}, "widening", "a step no longer expects"),
        ({"steps": [STEP, {"statement": "DELETE FROM ledger"}]}, "widening", "now has DELETE"),
        ({"confirm": ASKS}, "widening", "nobody sees the effect"),
        ({"once": None}, "widening", "a repeated call writes again"),
        ({"once": {"within": "1m"}}, "widening", "once.within changes"),
        ({"approval": None}, "widening", "nobody approves its calls"),
        ({"approval": APPROVAL | {"condition": "false"}}, "widening", "approval.condition changes"),
        ({"approval": APPROVAL | {"approvers": [{"authService": "corp"}]}}, "widening", "takes in more"),
        ({"journal": {"table": "other"}}, "breaking", "proposals are lost"),
    ],
)
def test_whatever_weakens_a_guard_is_reported(changes, change, severity, sentence):
    found = changes(objects(), objects(**change))
    assert any(each["severity"] == severity and sentence in str(each) for each in found), found
