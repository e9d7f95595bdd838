"""No deletion, blank key, typo or order of applying lets in a caller whom a whole namespace refuses.

Each pass is rendered, and its catalog is judged by the server's own guard. Between passes only the stored
record is kept, as when the operator restarts.
"""

import copy
import random
from contextlib import suppress

import msgspec
import pytest

from tests.support.cluster_objects import constant_tool, custom, toolbox, toolset
from tests.support.guarded import ALLOW_EVERYONE
from tests.support.rendering import as_objects, database, render_all, with_metadata
from toolbox_mcp.access import ANONYMOUS, AccessDenied, Guard
from toolbox_mcp.access.described import described_caller
from toolbox_mcp.catalog.build import build_catalog
from toolbox_mcp.catalog.rendered import input_of
from toolbox_operator.render.access_record import record_manifest, storable, stored_record

TOKENS = {
    "anonymous": (None, None),
    "staff": ("corp", {"sub": "s", "groups": ["staff"]}),
    "intern": ("corp", {"sub": "i", "groups": ["staff", "interns"]}),
    "intern without groups": ("corp", {"sub": "i"}),
    "partner": ("partner", {"sub": "p", "groups": ["staff"]}),
}
STAFF, INTERNS = ([{"authService": "corp", "groups": [group]}] for group in ("staff", "interns"))
WIPE = [{"tools": ["wipe"]}, {"tools": ["wipe_all"]}, {"toolsets": ["risky"]}, {"labels": {"risk": "high"}}]
WIPE += [{"sources": ["admin"]}]
NAMES = {"name", "tools", "toolsets", "sources", "source", "toolboxes", "authService", "authRequired", "risk"}


def a_namespace(seed):
    chance = random.Random(seed)

    def service(name):
        return custom("AuthService", name, type="google", clientId=name, mcpEnabled=chance.random() < 0.5)

    def scope():
        return chance.choice([{}, {"toolboxes": ["main"]}])

    allow = {"effect": "allow", "subjects": chance.choice([STAFF, ALLOW_EVERYONE["subjects"]])}
    allow |= chance.choice(
        [{}, {}, {"targets": [{"tools": ["read"]}]}, {"condition": "target.source != 'admin'"}]
    )
    deny = {
        "effect": "deny",
        "targets": [WIPE[seed % len(WIPE)]],
        **chance.choice([{}, {"subjects": INTERNS}]),
    }
    access = chance.choice([{}, {}, {"access": "Policy"}, {"access": "Open"}])
    risky = chance.choice([{"tools": ["wipe"]}, {"selector": {"matchLabels": {"risk": "high"}}}])
    wipe = constant_tool("wipe", 3, name="wipe_all", source="admin")
    return [
        toolbox("main", **access),
        *(service(name) for name in chance.choice([["corp"], ["corp", "partner"]])),
        *(
            []
            if access.get("access") == "Open"
            else [custom("AccessPolicy", "allow", rules=[allow], **scope())]
        ),
        custom("AccessPolicy", "deny", rules=[deny], **scope()),
        database(),
        database("admin"),
        constant_tool("read", 1),
        constant_tool("pay", 2, authRequired=["corp"]),
        with_metadata(wipe, labels={"risk": "high"}),
        custom("Toolset", "risky", **risky),
    ]


async def caller_with(guard, services, service_name, claims):
    """Whom the server would take the bearer of this token for. Raises AccessDenied."""
    service = next((each for each in services if each.name == service_name), None)
    if not (service and service.mcp_enabled):
        await guard.identify({})
    return described_caller(services, claims, [service_name]) if service else ANONYMOUS


async def one_pass(manifests, stored=None):
    """Who may run which statement, and the ConfigMap that the operator leaves."""
    rendered = render_all(*manifests, access_record=stored_record(stored))
    admitted = set()
    for package in (each.package for each in rendered.toolboxes):
        loaded = input_of(package.catalog, package.credentials)
        catalog = build_catalog(loaded.documents, loaded.sandbox)
        rules = catalog.access
        guard = Guard(rules.auth_services, rules.policies, rules.broken, catalog.settings.access)
        for who, token in TOKENS.items():
            for tool in catalog.tools.values():
                with suppress(AccessDenied):
                    guard.authorize(await caller_with(guard, rules.auth_services, *token), tool.target, {})
                    admitted.add((who, tool.config.statement))
    return admitted, as_objects([record_manifest(rendered.access_record)])[0]


def places(value, path):
    """Each path below `value`, with what is there."""
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, inner in items:
        yield (*path, key), inner
        yield from places(inner, (*path, key))


def with_value(manifests, path, value):
    edited = parent = copy.deepcopy(manifests)
    for step in path[:-1]:
        parent = parent[step]
    parent[path[-1]] = value
    return edited


def slips(manifests):
    """Every blank key and misspelt name, by what was done."""
    for path, value in places(manifests, ()):
        key = next((step for step in reversed(path) if isinstance(step, str)), None)
        where = f"{manifests[path[0]]['metadata']['name']}: {path[1:]}"
        if len(path) > 2 and path[1] == "spec" and key == path[-1]:
            yield f"blank {where}", with_value(manifests, path, None)
        if key in NAMES and isinstance(value, str):
            yield f"misspelt {where}", with_value(manifests, path, f"{value}x")


@pytest.mark.parametrize("seed", range(10))
async def test_no_slip_lets_in_a_caller_whom_the_whole_namespace_refuses(seed):
    manifests = a_namespace(seed)
    whole, record = await one_pass(manifests)
    assert 0 < len(whole) < 3 * len(TOKENS)

    deletions = [
        (f"deleted {gone['metadata']['name']}", [each for each in manifests if each is not gone])
        for gone in manifests
        if gone["metadata"]["name"] != "deny"
    ]
    for slip, edited in (*deletions, *slips(manifests)):
        admitted, later = await one_pass(edited, record)
        assert admitted <= whole, slip
        if slip.startswith("deleted"):
            assert (await one_pass(edited, later))[0] <= whole, f"{slip}, a pass later"


@pytest.mark.parametrize("seed", range(10))
async def test_in_any_order_nobody_gets_in_once_the_deny_rule_and_the_auth_services_are_there(seed):
    chance = random.Random(seed)
    manifests = a_namespace(seed)
    whole, _ = await one_pass(manifests)
    guards = [
        each for each in manifests if each["kind"] == "AuthService" or each["metadata"]["name"] == "deny"
    ]

    for _ in range(3):
        order, record = chance.sample(manifests, len(manifests)), None
        for count in range(1, len(order) + 1):
            admitted, record = await one_pass(order[:count], record)
            if all(each in order[:count] for each in guards):
                assert admitted <= whole, [each["metadata"]["name"] for each in order[:count]]
        assert admitted == whole


async def test_deleting_a_denied_tool_or_its_toolset_takes_no_other_tool_down():
    rules = [ALLOW_EVERYONE, {"effect": "deny", "targets": [{"tools": ["wipe"]}, {"toolsets": ["risky"]}]}]
    kept = [toolbox(), custom("AccessPolicy", "p", rules=rules), database(), constant_tool("read", 1)]
    wipe, risky = constant_tool("wipe", 2), toolset("risky", "wipe")
    whole, record = await one_pass([*kept, wipe, risky])

    assert whole == {(who, "SELECT 1 AS value") for who in TOKENS}
    for left in [wipe], [risky], []:
        assert (await one_pass([*kept, *left], record))[0] == whole


async def test_a_tool_that_is_renamed_by_adding_the_new_one_first_is_denied_once_the_old_one_goes():
    rules = [ALLOW_EVERYONE, {"effect": "deny", "targets": [{"tools": ["wipe"]}]}]
    kept = [toolbox(), custom("AccessPolicy", "p", rules=rules), database(), constant_tool("purge", 2)]
    _, record = await one_pass([*kept, constant_tool("wipe", 2)])

    assert (await one_pass(kept, record))[0] == set()


async def test_a_record_that_outgrows_its_config_map_forgets_nothing_that_keeps_a_caller_out():
    rules = [ALLOW_EVERYONE, {"effect": "deny", "targets": [{"tools": ["wipe"]}]}]
    policy, kept = custom("AccessPolicy", "p", rules=rules), [toolbox(), database()]
    record = render_all(*kept, policy, constant_tool("wipe", 2)).access_record
    thousands = [f"tools/{number:060}" for number in range(20_000)]
    grown = msgspec.structs.replace(
        record, targets=msgspec.structs.replace(record.targets, members=thousands)
    )

    [stored] = as_objects([record_manifest(storable(grown))])

    assert storable(record) == record
    assert sum(map(len, stored.data.values())) < 2**20
    for left in [policy], []:
        assert (await one_pass([*kept, *left, constant_tool("renamed", 3)], stored))[0] == set()
