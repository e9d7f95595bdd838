"""A rule that would restrict less than it seems to is an error, and fails closed."""

import pytest

from tests.support.catalogs import catalog_of, messages
from tests.support.definitions import MEMORY, sqlite_tool
from tests.support.guarded import ALLOW_EVERYONE, policy, settings
from toolbox_mcp.access import ANONYMOUS, Guard
from toolbox_mcp.access.described import described_caller
from toolbox_mcp.catalog.build import build_catalog

REFUND, SEARCH = sqlite_tool("refund", "SELECT 1"), sqlite_tool("search", "SELECT 2")
CATALOG = [MEMORY, REFUND, SEARCH, {"kind": "toolset", "name": "desk", "tools": ["refund"]}]
CLOSED = settings(access="Policy")
CORP, PARTNER = (
    {"kind": "authService", "name": name, "type": "google", "clientId": "app"} for name in ("corp", "partner")
)
RULES = {
    "rules": lambda targets: policy("p", {"effect": "deny", "targets": targets}),
    "rateLimits": lambda targets: settings(rateLimits=[{"requests": 1, "targets": targets}]),
    "screening": lambda targets: settings(screening=[{"detect": ["email"], "targets": targets}]),
}


def callable_in(catalog):
    rules = catalog.access
    guard = Guard(rules.auth_services, rules.policies, rules.broken, catalog.settings.access)
    return {name for name, tool in catalog.tools.items() if guard.visible(ANONYMOUS, tool.target)}


def covered(catalog):
    settings = catalog.settings
    [rule] = settings.rate_limits or settings.screening or catalog.access.policies[0].rules
    return {name for name, tool in catalog.tools.items() if tool.target.is_among(rule.targets)}


@pytest.mark.parametrize("key", RULES)
def test_a_misspelt_target_is_an_error_and_the_rule_covers_whatever_it_may_mean(key):
    catalog = catalog_of(*CATALOG, RULES[key]([{"tools": ["refnud"]}]))
    assert messages(catalog) == [
        f'{key}[0] targets the tool "refnud", which does not exist; did you mean "refund"? '
        "(correct or remove it; until then the rule covers all tools)"
    ]
    assert covered(catalog) == {"refund", "search"}


@pytest.mark.parametrize("field", ["prompts", "resources", "toolsets", "sources"])
def test_a_name_of_another_kind_does_not_count(field):
    assert len(messages(catalog_of(*CATALOG, RULES["rules"]([{field: ["refund"]}])))) == 1


def test_names_that_exist_and_the_wildcard_are_no_problem():
    target = {"tools": ["refund"], "prompts": ["*"], "toolsets": ["desk"], "sources": ["db"]}
    catalog = catalog_of(*CATALOG, RULES["rules"]([target]))
    assert (catalog.problems, callable_in(catalog)) == ([], {"search"})


def test_a_typo_in_a_denied_toolset_frees_no_tool():
    desk = {"kind": "toolset", "name": "desk", "tools": ["search", "refnud"]}
    assert (
        callable_in(catalog_of(MEMORY, REFUND, SEARCH, desk, RULES["rules"]([{"toolsets": ["desk"]}])))
        == set()
    )


@pytest.mark.parametrize("renamed", [[], [sqlite_tool("pay_back", "SELECT 3")]])
def test_on_a_reload_a_renamed_tool_stays_denied_and_a_deleted_one_takes_no_other_down(renamed):
    rule = RULES["rules"]([{"tools": ["refund"]}])
    catalog, edited = catalog_of(MEMORY, REFUND, SEARCH, rule), catalog_of(MEMORY, SEARCH, *renamed, rule)
    for _ in range(2):
        catalog = build_catalog(edited.documents, catalog.sources["db"].sandbox, catalog)
        assert (callable_in(catalog), len(messages(catalog))) == ({"search"}, 1)


def test_an_absent_target_of_an_allow_rule_or_a_dry_run_is_only_a_warning():
    absent = {"targets": [{"tools": ["gone"]}]}
    trial = policy("trial", {"effect": "deny", **absent}, dryRun=True)
    catalog = catalog_of(*CATALOG, CLOSED, policy("p", {**ALLOW_EVERYONE, **absent}), trial)
    assert (messages(catalog), len(messages(catalog, "warning")), callable_in(catalog)) == ([], 2, set())


@pytest.mark.parametrize(
    ("documents", "edit"),
    [
        ([policy("p", ALLOW_EVERYONE)], "set access: Policy"),
        ([settings(access="Open"), policy("p", ALLOW_EVERYONE)], "set access: Policy"),
        ([CLOSED, policy("p", {"effect": "allow"})], "[{authenticated: true}, {authenticated: false}]"),
        ([settings(access=None)], "access is blank"),
        ([settings(screening=None)], "screening is blank"),
        ([settings(screening=[{"detect": ["card"], "maskColumns": None}])], "maskColumns is blank"),
        ([CORP | {"mcpEnabled": None}], "mcpEnabled is blank"),
    ],
)
def test_a_definition_that_would_leave_the_server_open_refuses_calls_and_gives_the_edit(documents, edit):
    catalog = catalog_of(*CATALOG, *documents)
    [message] = messages(catalog)
    assert edit in message
    assert callable_in(catalog) == set()


@pytest.mark.parametrize(
    "rule",
    [
        lambda who: policy("p", {"effect": "allow", "subjects": [{"groups": ["staff"], **who}]}),
        lambda who: policy("p", {"effect": "deny", "subjects": [{"claims": {"tenant": "a"}, **who}]}),
        lambda who: policy(
            "p",
            {"effect": "allow", "subjects": [{"authenticated": True, **who}], "condition": "claims.admin"},
        ),
        lambda who: CLOSED | {"screening": [{"detect": ["card"], "exempt": [{"groups": ["hr"], **who}]}]},
    ],
)
def test_with_several_auth_services_a_rule_about_claims_must_name_one(rule):
    def errors(who, *services):
        closed = [] if rule(who)["kind"] == "settings" else [CLOSED]
        return messages(catalog_of(*CATALOG, *closed, *services, rule(who)))

    assert errors({}, CORP) == errors({"authService": "corp"}, CORP, PARTNER) == []
    [message] = errors({}, CORP, PARTNER)
    assert message.endswith("add authService: corp or partner")


def test_with_several_auth_services_claim_settings_take_only_the_claims_of_the_one_that_they_name():
    def catalog(**named):
        address = {"host": "db.test", "database": "shop", "user": "app"}
        claims = [{"setting": "app.org", "claim": "org", **named}]
        source = {"kind": "source", "name": "db", "type": "postgres", **address, "claimSettings": claims}
        return catalog_of(CORP, PARTNER, source, REFUND | {"type": "postgres-sql"})

    assert (catalog().tools, catalog(authService="crop").tools) == ({}, {})
    assert messages(catalog())[0].endswith("add authService: corp or partner to each")
    named = catalog(authService="corp")
    for service, claims in ("corp", {"org": "red"}), ("partner", {}):
        caller = described_caller(named.access.auth_services, {"org": "red"}, [service])
        assert caller.claims_for(named.tools["refund"].target) == claims


def test_a_rule_whose_subject_no_auth_service_verifies_gets_a_warning():
    catalog = catalog_of(*CATALOG, policy("p", {"effect": "deny", "subjects": [{"authService": "gone"}]}))
    assert messages(catalog, "warning")[0].endswith("so it applies to everyone")
    assert callable_in(catalog) == set()


EMAIL = {"name": "email", "type": "string", "description": "Whose."}
EMAILS = EMAIL | {"type": "array", "items": {"type": "string", "excludedValues": None}}


@pytest.mark.parametrize(
    ("on_source", "on_tool", "key"),
    [
        ({}, {"authRequired": None}, "authRequired"),
        ({}, {"scopesRequired": None}, "scopesRequired"),
        ({}, {"confirm": None}, "confirm"),
        ({}, {"limits": {"maxAffectedRows": None}}, "limits.maxAffectedRows"),
        ({}, {"parameters": [EMAIL | {"authServices": None}]}, "parameters[0].authServices"),
        ({}, {"parameters": [EMAILS]}, "parameters[0].items.excludedValues"),
        ({"readOnly": None}, {}, "readOnly"),
    ],
)
def test_a_tool_is_not_served_while_a_restriction_on_it_is_blank(on_source, on_tool, key):
    statement = "SELECT json(?)" if "parameters" in on_tool else "SELECT 1"
    catalog = catalog_of(MEMORY | on_source, sqlite_tool("one", statement) | on_tool)
    assert f"{key} is blank; give it a value, or remove the key" in messages(catalog)
    assert not catalog.tools


def test_a_blank_key_that_restricts_nothing_and_an_empty_list_of_auth_services_are_fine():
    catalog = catalog_of(MEMORY, SEARCH | {"parameters": None, "authRequired": []})
    assert (catalog.problems, callable_in(catalog)) == ([], {"search"})
