"""Judging a whole list of targets."""

import asyncio
import itertools

from toolbox_mcp.access import ANONYMOUS, Caller, Identity, Target, guard
from toolbox_mcp.access.config import AccessPolicyConfig, TargetSelector
from toolbox_mcp.access.policies import Rule, Rulebook

RULES = [
    {"effect": "allow", "condition": "claims.team == 'a'"},
    {"effect": "allow", "condition": "target.name.endsWith('1')"},
    {"effect": "deny", "condition": "target.name == 'tool-11'"},
    {"effect": "deny", "targets": [{"tools": ["tool-2"]}], "condition": "claims.absent"},
]
TARGETS = [Target("tool", f"tool-{number}") for number in range(30)]
GUARD = {"policies": [AccessPolicyConfig.model_validate({"name": "p", "rules": RULES})]}


async def test_a_list_gets_the_answers_that_each_target_would():
    judge = guard.Guard(**GUARD)
    for caller, count in ((ANONYMOUS, 2), (Caller([Identity("corp", {"team": "a"})]), 28)):
        answers = await judge.visible_among(caller, TARGETS)
        assert answers == [judge.visible(caller, target) for target in TARGETS]
        assert sum(answers) == count


async def test_other_work_runs_while_a_list_is_judged(monkeypatch):
    monkeypatch.setattr(guard, "_TURN_SECONDS", -1)
    judging, turns = asyncio.create_task(guard.Guard(**GUARD).visible_among(ANONYMOUS, TARGETS)), 0
    while not judging.done():
        turns += 1
        await asyncio.sleep(0)
    assert turns >= len(TARGETS)


async def test_a_list_is_remembered_only_for_the_same_claims_and_targets():
    judge = guard.Guard(**GUARD)
    others = [Target("tool", f"other-{number}0") for number in range(len(TARGETS))]

    async def visible(team, targets):
        return await judge.visible_among(Caller([Identity("corp", {"team": team}, "alice")]), list(targets))

    assert await visible("a", TARGETS) is await visible("a", TARGETS)
    assert sum(await visible("b", TARGETS)) == 2
    assert not any(await visible("b", others))


def test_looking_rules_up_finds_every_rule_that_covers_a_target():
    fields = [
        [{}, {"tools": ["a"]}, {"tools": ["*"]}, {"tools": ["b"], "prompts": ["*"]}, {"resources": ["a"]}],
        [{}, {"labels": {"team": "x"}}, {"labels": {"team": "x", "area": "y"}}],
        [{}, {"toolsets": ["s", "t"]}, {"toolsets": ["*"]}],
        [{}, {"sources": ["db"]}, {"sources": ["*"]}],
    ]
    selectors = [
        TargetSelector.model_validate({"readOnly": False} | names | labels | toolsets | sources)
        for names, labels, toolsets, sources in itertools.product(*fields)
    ]
    labels = ({}, {"team": "x"}, {"team": "x", "area": "y"})
    facts = itertools.product(("tool", "prompt", "resource"), "ab", ((), ("t",)), (None, "db"), labels)
    targets = list(itertools.starmap(Target, facts))
    for pair in zip(selectors, reversed(selectors), strict=True):
        for chosen in (pair[:1], pair):
            rulebook = Rulebook([Rule("deny", allows=False, targets=chosen)], closed=False)
            for target in targets:
                assert rulebook.decide(ANONYMOUS, target, None).allowed != target.is_among(chosen)
