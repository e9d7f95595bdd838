"""Decisions about verified callers: required tokens, policies, invalid definitions and rate limits."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from toolbox_mcp.access import ANONYMOUS, AccessDenied, Caller, Guard, Identity, Target
from toolbox_mcp.access.config import AccessPolicyConfig, GenericConfig, RateLimitConfig

CORP = {"name": "corp", "type": "generic", "audience": "a", "authorizationServer": "http://127.0.0.1:1"}
SERVICES = [GenericConfig.model_validate(CORP)]

ALICE_CLAIMS = {"sub": "alice", "level": 3, "verified": True, "realm": {"roles": ["dba"]}, "a.b/c": "url"}
ALICE = Caller([Identity("corp", ALICE_CLAIMS, "alice", frozenset({"staff"}), frozenset({"read"}))])
BOB = Caller([Identity("corp", {"sub": "bob"}, "bob", frozenset())])
POD = Caller([Identity("cluster", {}, "pod", service_account="travel/agent")])
CALLERS = {"alice": ALICE, "bob": BOB, "pod": POD, "anonymous": ANONYMOUS}

SEARCH = Target("tool", "search", ["travel"], "hotels", {"team": "travel", "tier": "1"}, read_only=True)
BOOK = Target("tool", "book", ["travel", "admin"], "hotels", {"team": "travel"})
PROMPT = Target("prompt", "search", read_only=True)
FILES = Target("resourceTemplate", "files", read_only=True)
TARGETS = [SEARCH, BOOK, PROMPT, FILES]

ALLOW, DENY = {"effect": "allow"}, {"effect": "deny"}


def policy(*rules, **fields):
    return AccessPolicyConfig.model_validate({"name": "p", "rules": rules, **fields})


def guard_of(*rules, **options):
    return Guard(SERVICES, [policy(*rules)], **options)


def status(guard, caller=ALICE, target=SEARCH, **arguments):
    try:
        guard.admit(caller, target)
        guard.authorize(caller, target, arguments)
    except AccessDenied as refused:
        return refused.status
    return 200


@pytest.mark.parametrize(("mode", "with_one"), [("all", 401), ("any", 200)])
def test_auth_required_means_all_unless_the_mode_is_any(mode, with_one):
    target = Target("tool", "t", auth_required=["corp", "cluster"], auth_mode=mode)
    both = Caller([*ALICE.identities, *POD.identities])
    assert [status(Guard(), caller, target) for caller in (ANONYMOUS, ALICE, both)] == [401, with_one, 200]


def test_a_tools_scopes_must_come_from_a_service_that_it_requires():
    target = Target("tool", "t", auth_required=["cluster"], scopes_required=["read"])
    assert status(Guard(), Caller([*ALICE.identities, *POD.identities]), target) == 403
    target = Target("tool", "t", scopes_required=["read"])
    assert [status(Guard(), caller, target) for caller in (ANONYMOUS, BOB, ALICE)] == [401, 403, 200]


@pytest.mark.parametrize(
    ("subject", "allowed"),
    [
        ({"authenticated": True}, "alice bob pod"),
        ({"authenticated": False}, "anonymous"),
        ({"authService": "corp"}, "alice bob"),
        ({"groups": ["staff", "other"]}, "alice"),
        ({"groups": ["staff"], "authService": "cluster"}, ""),
        ({"claims": {"level": 3, "verified": True}}, "alice"),
        ({"claims": {"sub": "ali"}}, ""),
        ({"claims": {"realm.roles": "dba", "a.b/c": "url"}}, "alice"),
        ({"serviceAccounts": ["travel/agent"]}, "pod"),
        ({"serviceAccounts": ["travel/*"]}, "pod"),
        ({"serviceAccounts": ["trav/*", "other/agent"]}, ""),
    ],
)
def test_subjects_select_callers(subject, allowed):
    guard = guard_of({**ALLOW, "subjects": [subject]})
    assert [name for name, caller in CALLERS.items() if status(guard, caller) == 200] == allowed.split()


@pytest.mark.parametrize(
    ("selector", "allowed"),
    [
        ({"tools": ["search"]}, [SEARCH]),
        ({"tools": ["*"]}, [SEARCH, BOOK]),
        ({"tools": ["book"], "prompts": ["*"]}, [BOOK, PROMPT]),
        ({"resources": ["files"]}, [FILES]),
        ({"toolsets": ["admin"]}, [BOOK]),
        ({"sources": ["hotels"], "readOnly": False}, [BOOK]),
        ({"labels": {"team": "travel", "tier": 1}}, [SEARCH]),
        ({"readOnly": True}, [SEARCH, PROMPT, FILES]),
    ],
)
def test_targets_select_what_is_callable_and_listed(selector, allowed):
    guard = guard_of({**ALLOW, "targets": [selector]})
    assert [target for target in TARGETS if status(guard, target=target) == 200] == allowed
    assert [target for target in TARGETS if guard.visible(ALICE, target)] == allowed


def test_open_honours_deny_rules_and_policy_needs_an_allow():
    assert (status(Guard()), status(Guard(mode="Policy"))) == (200, 403)
    guard = guard_of({**DENY, "targets": [{"readOnly": False}]})
    assert (status(guard), status(guard, target=BOOK), status(guard, ANONYMOUS, BOOK)) == (200, 403, 401)
    assert (Guard().varies_by_caller, guard.varies_by_caller) == (False, True)


def test_a_condition_on_arguments_leaves_the_tool_listed():
    guard = guard_of({**ALLOW, "name": "small", "condition": "arguments.n <= claims.level"})
    assert guard.visible(ALICE, SEARCH)
    assert guard.authorize(ALICE, SEARCH, {"n": 3}) == "accessPolicy/p/small"
    assert status(guard, n=4) == 403


def test_a_condition_sees_the_target_and_no_absent_argument():
    condition = "!has(arguments.n) && target.labels.tier == '1' && target.toolsets.exists(t, t == 'travel')"
    guard = guard_of({**ALLOW, "condition": condition})
    assert (status(guard, n=None), status(guard, n=1), status(guard, target=BOOK)) == (200, 403, 403)


@pytest.mark.parametrize("effect", [ALLOW, DENY])
@pytest.mark.parametrize(
    "condition",
    ["claims.missing == 1", "arguments.n > 'text'", "claims.sub", "1 / 0 == 1", "arguments.odd == ''"],
)
def test_a_condition_with_no_answer_refuses_the_call(effect, condition):
    with pytest.raises(AccessDenied) as caught:
        guard_of({**effect, "condition": condition}).authorize(ALICE, SEARCH, {"n": 1, "odd": "\ud800"})
    assert caught.value.rule == "accessPolicy/p/0 (its condition failed)"


@pytest.mark.parametrize(
    ("condition", "most"),
    [
        ("arguments.ids.all(i, i < arguments.n)", 10_000),
        ("arguments.ids.filter(i, i < 0) == []", 1_000),
        ("arguments.ids.all(i, i in arguments.ids)", 1_000),
    ],
)
def test_a_macro_over_too_many_elements_refuses_the_call(condition, most):
    guard = guard_of({**ALLOW, "condition": condition})
    assert status(guard, ids=[0] * most, n=1, unnamed=[0] * 20_000) == 200
    assert status(guard, ids=[0] * (most + 1), n=1) == 403


def test_nested_elements_count_however_the_argument_is_named_but_only_for_a_macro():
    guard = guard_of({**DENY, "condition": "arguments['a'].rows.exists(r, r == 1)"})
    assert [status(guard, a={"rows": [0] * size}) for size in (999, 1000)] == [200, 403]
    assert status(guard_of({**DENY, "condition": "1 in arguments.a"}), a=[0] * 20_000) == 200


def test_a_deny_rule_reaches_inside_a_claim_whose_name_has_a_dot():
    pod = Caller([Identity("corp", {"kubernetes.io": {"pod": {"name": "rogue"}}})])
    guard = guard_of({**DENY, "subjects": [{"claims": {"kubernetes.io.pod.name": "rogue"}}]})
    other = Caller([Identity("corp", {"kubernetes.io": {"pod": {"name": "tame"}}})])
    assert (status(guard, pod), status(guard, other)) == (403, 200)


def test_another_services_token_gets_round_a_deny_rule_only_where_a_rule_lets_that_service_in():
    deny = {**DENY, "subjects": [{"authService": "corp", "groups": ["interns"]}]}
    for allowed, expected in ({"authenticated": True}, 403), ({"serviceAccounts": ["travel/*"]}, 200):
        guard = guard_of(deny, {**ALLOW, "subjects": [allowed]})
        assert (status(guard, POD), guard.visible(POD, SEARCH)) == (expected, expected == 200)
    assert (status(guard_of(deny), POD), status(guard_of(deny), ALICE)) == (403, 200)


def test_a_condition_reads_the_token_that_matched_the_subject():
    boaster = Caller([Identity("anyone", {"level": 9}), *ALICE.identities])
    guard = guard_of({**ALLOW, "subjects": [{"authService": "corp"}], "condition": "claims.level > 5"})
    assert status(guard, boaster) == 403


RULES = st.fixed_dictionaries(
    {"effect": st.sampled_from(["allow", "deny"])},
    optional={
        "subjects": st.sampled_from([[{"groups": ["staff"]}], [{"authenticated": False}]]),
        "targets": st.sampled_from([[{"readOnly": True}], [{"tools": ["book"]}]]),
        "condition": st.sampled_from(["claims.level > 1", "arguments.n > 1", "arguments.n == 1", "false"]),
    },
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(RULES, min_size=1, max_size=4), RULES)
def test_order_never_matters_and_a_deny_rule_or_a_fault_never_opens_anything(rules, extra):
    def allowed(guard):
        calls = [(caller, target) for caller in CALLERS.values() for target in TARGETS]
        return {index for index, call in enumerate(calls) if status(guard, *call, n=1) == 200}

    before = allowed(guard_of(*rules))
    assert allowed(guard_of(*reversed(rules))) == before
    assert allowed(guard_of(*rules, {**extra, **DENY})) <= before
    for fault in {"condition": "("}, {"subjects": [{}]}, {"targets": 1}, {"effect": "alow"}, {"traget": []}:
        body = {"name": "p", "rules": [{**rules[0], **fault}, *rules[1:]]}
        assert allowed(Guard(SERVICES, broken=[("accessPolicy", "p", body)])) <= before


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        ({"condition": "claims.sub =="}, "is not valid CEL: 1:14"),
        ({"condition": "claim.sub == 'a'"}, "uses claim, but the variables are"),
        ({"condition": "claims.sub.beginsWith('a')"}, "calls beginsWith"),
        ({"condition": "(" * 900 + "true" + ")" * 900}, "is not valid CEL"),
        ({"condition": ""}, "is not valid CEL"),
        ({"subjects": []}, "at least 1 item"),
        ({"subjects": [{}]}, "is empty"),
        ({"subjects": [{"groups": []}]}, "at least 1 item"),
        ({"subjects": [{"serviceAccounts": ["agent"]}]}, "should match pattern"),
        ({"subjects": [{"authenticated": False, "groups": ["a"]}]}, "goes with no other field"),
        ({"subjects": None}, "subjects is blank"),
        ({"condition": None}, "condition is blank"),
        ({"subjects": [{"authService": "corp", "groups": None}]}, "groups is blank"),
        ({"targets": [{"tools": ["delete_*"]}]}, "a whole name, or \\* alone"),
    ],
)
def test_a_rule_that_cannot_mean_what_it_says_is_invalid(rule, complaint):
    with pytest.raises(ValidationError, match=complaint):
        policy({**ALLOW, **rule})


def test_an_invalid_policy_refuses_its_targets_or_else_everything():
    rule = {**DENY, "targets": [{"tools": ["book"]}], "condition": "("}
    guard = Guard(broken=[("accessPolicy", "p", {"rules": [rule]})])
    assert (status(guard), status(guard, target=BOOK)) == (200, 403)
    for body in {"rules": [{**rule, "targets": [{"tool": "book"}]}]}, {"rules": "all"}, {}, None:
        assert status(Guard(policies=[policy(ALLOW)], broken=[("accessPolicy", "p", body)])) == 403
    assert status(Guard(broken=[("accessPolicy", "p", {"dryRun": True})])) == 200


@pytest.mark.parametrize(
    "broken",
    [
        ("authService", "corp", {**CORP, "mcpEnabled": True, "audience": ""}),
        ("authService", "corp", {**CORP, "mcpEnable": True}),
        ("authService", "corp", {**CORP, "type": "generik"}),
        ("authService", "cluster", {"name": "cluster", "type": "kubernetes"}),
        ("settings", "settings", {"access": "policy"}),
    ],
)
async def test_an_invalid_definition_that_may_have_guarded_everything_refuses_everything(broken):
    guard = Guard(broken=[broken])
    with pytest.raises(AccessDenied, match="access settings are invalid"):
        await guard.identify({})
    assert (status(guard), guard.visible(ALICE, SEARCH)) == (503, False)


async def test_an_invalid_header_service_refuses_only_its_own_tokens():
    guard = Guard(broken=[("authService", "corp", {**CORP, "audience": ""})])
    assert await guard.identify({}) is ANONYMOUS
    with pytest.raises(AccessDenied, match="corp cannot verify tokens"):
        await guard.identify({"corp_token": "any"})


@pytest.mark.parametrize("subject", [{"authService": "gone"}, {"serviceAccounts": ["travel/agent"]}])
def test_a_deny_rule_whose_auth_service_is_gone_denies_everyone(subject):
    rule = {**DENY, "subjects": [subject]}
    assert status(guard_of(rule)) == 403


def test_a_dry_run_only_logs(caplog):
    trial = policy({**ALLOW, "subjects": [{"groups": ["staff"]}]}, dryRun=True)
    assert [status(Guard(SERVICES, [trial]), caller) for caller in (ALICE, BOB)] == [200, 200]
    assert status(Guard(SERVICES, [trial], mode="Policy")) == 403
    assert caplog.messages == [
        "Dry run: default-deny would refuse tool search for 'corp:bob'",
        "Dry run: accessPolicy/p/0 would allow tool search for 'corp:alice'",
    ]


@pytest.mark.parametrize(
    ("guard", "target"),
    [
        (guard_of(DENY), SEARCH),
        (Guard(SERVICES, [policy(DENY, dryRun=True)]), SEARCH),
        (Guard(mode="Policy"), SEARCH),
        (Guard(broken=[("accessPolicy", "p", {})]), SEARCH),
        (Guard(broken=[("settings", "", {})]), SEARCH),
        (Guard(rate_limits=[RateLimitConfig(requests=1)]), SEARCH),
        (Guard(SERVICES), Target("tool", "t", auth_required=["corp"])),
        (Guard(SERVICES), Target("tool", "t", scopes_required=["read"])),
    ],
)
def test_checks_are_left_out_only_where_none_could_act(guard, target):
    assert Guard(SERVICES).is_open(SEARCH)
    assert not guard.is_open(target)
