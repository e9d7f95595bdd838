"""`toolbox-operator access` against real calls, over seeded catalogs and policies."""

import json
import random
import sqlite3
from contextlib import closing

import pytest
import yaml

from tests.support.cluster_objects import custom
from tests.support.guarded import call
from tests.support.issuer import AUDIENCE, Issuer
from tests.support.server import Server
from tests.support.waiting import eventually
from toolbox_operator.workbench.access import review_files

TABLES = ("orders", "people", "stock")
SERVICES = ("corp", "partner")
TRAITS = {
    "anyone signed in": ({"authenticated": True}, {}),
    "group sales": ({"groups": ["sales"]}, {"groups": ["sales"]}),
    "group interns": ({"groups": ["interns"]}, {"groups": ["interns"]}),
    "claim team=red": ({"claims": {"team": "red"}}, {"team": "red"}),
}
"""By the report's name for it: a rule's subject, and the claims of a token that is no more than that."""
SMALL, LARGE = 1, 100
NUMBER = {"name": "n", "type": "integer", "description": "A number."}


def random_tool(chance, name):
    one, other = chance.sample(TABLES, 2)
    table = {"name": "table", "type": "string", "description": "A table.", "allowedValues": [one, other]}
    fields = chance.choice(
        [
            {"statement": f"SELECT origin, secret FROM {one} WHERE ? > 0"},
            {"statement": f"SELECT a.origin, b.origin AS also, a.secret FROM {one} a, {other} b WHERE ? > 0"},
            {"statement": f"UPDATE {one} SET writes = writes + 1 WHERE ? > 0"},
            {"statement": f"UPDATE {one} SET writes = writes + 1 WHERE ? > 0 RETURNING origin, secret"},
            {"statement": "SELECT origin, secret FROM {{.table}} WHERE ? > 0", "templateParameters": [table]},
        ]
    )
    if chance.random() < 0.25:
        fields["authRequired"] = [chance.choice(SERVICES)]
    return custom(
        "Tool", name, type="sqlite-sql", source="db", description="A tool.", parameters=[NUMBER], **fields
    )


def random_subject(chance):
    return chance.choice(list(TRAITS.values()))[0] | {"authService": chance.choice(SERVICES)}


def random_rule(chance, effect, fixed):
    subject = {"authenticated": False} if chance.random() < 0.15 else random_subject(chance)
    rule = {"effect": effect, "subjects": [subject]}
    on_arguments = "arguments.n < 10" if effect == "allow" else "arguments.n > 10"
    choices = [
        {"targets": [{"tools": chance.sample([*fixed, "free"], 2)}]},
        {"targets": [{"readOnly": effect == "allow"}]},
        {"targets": [{"tools": chance.sample(fixed, 2)}], "condition": on_arguments},
        {"condition": f"target.name {'!=' if effect == 'allow' else '=='} '{chance.choice(fixed)}'"},
    ]
    return rule | chance.choice([*choices, {}] if effect == "allow" else choices)


def random_manifests(seed, issuer):
    chance = random.Random(seed)
    fixed = [f"tool{number}" for number in range(4)]
    is_open = chance.random() < 0.25
    effects = ["deny"] * chance.randint(1, 2) + ["allow"] * (0 if is_open else chance.randint(2, 4))
    provider = {"type": "generic", "audience": AUDIENCE, "authorizationServer": issuer.url}
    mask = {"maskColumns": ["secret"], "targets": [{"tools": fixed[:2]}], "exempt": [random_subject(chance)]}
    return [
        custom(
            "Source",
            "db",
            type="sqlite",
            database="/data/shop/shop.db",
            **chance.choice([{}, {"readOnly": False}]),
        ),
        *(random_tool(chance, name) for name in fixed),
        custom("Tool", "free", type="sqlite-execute-sql", source="db", description="Run SQL."),
        custom("AuthService", "corp", mcpEnabled=chance.random() < 0.25, **provider),
        custom("AuthService", "partner", **provider),
        custom("AccessPolicy", "rules", rules=[random_rule(chance, each, fixed) for each in effects]),
        custom("AccessPolicy", "trial", dryRun=True, rules=[random_rule(chance, "allow", fixed)]),
        custom(
            "Toolbox",
            "default",
            access="Open" if is_open else "Policy",
            replicas=1,
            screening=[mask],
            dataVolumes=[{"name": "shop", "readOnly": False, "persistentVolumeClaim": {"claimName": "shop"}}],
        ),
    ]


class Shop:
    """A preview whose tables show who has read and written them."""

    def __init__(self, server, issuer, database):
        self.server, self.issuer, self.database = server, issuer, database
        self.file = server.folder / "shop.yaml"

    def serve(self, manifests):
        self.specs = {each["metadata"]["name"]: each["spec"] for each in manifests}
        before = self.server.status()["revision"]
        draft = self.file.with_suffix(".draft")
        draft.write_text(yaml.safe_dump_all(manifests))
        draft.replace(self.file)
        eventually(lambda: self.server.status()["revision"] != before, interval=0.02)

    def headers(self, tokens):
        headers = {}
        for service, claims in tokens.items():
            token = self.issuer.token(**{"groups": [], "team": "none"} | claims)
            headers[f"{service}_token"] = token
            if self.specs[service].get("mcpEnabled"):
                headers["authorization"] = f"Bearer {token}"
        return headers

    def writes(self):
        return {name: self.database.execute(f"SELECT writes FROM {name}").fetchall() for name in TABLES}

    def reached(self, tool, headers, number):
        """Each (action, table) that calls of the tool reach, and whether they show a mask."""
        if tool == "free":
            forms = ("SELECT origin FROM {}", "UPDATE {} SET writes = writes + 1")
            calls = [{"sql": form.format(table)} for form in forms for table in TABLES]
        elif templates := self.specs[tool].get("templateParameters"):
            calls = [{"n": number, "table": table} for table in templates[0]["allowedValues"]]
        else:
            calls = [{"n": number}]
        before = self.writes()
        text = "".join(call(self.server, tool, headers, **arguments).text for arguments in calls)
        reads = {("read", table) for table in TABLES if f"from-{table}" in text}
        writes = {("write", table) for table, count in self.writes().items() if count != before[table]}
        return reads | writes, bool(reads) and tool != "free" and "hush" not in text


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    (folder / "shop").mkdir()
    with closing(sqlite3.connect(folder / "shop/shop.db")) as database, Issuer() as issuer:
        for name in TABLES:
            database.execute(f"CREATE TABLE {name} AS SELECT 'from-{name}' origin, 'hush' secret, 0 writes")
        (folder / "shop.yaml").write_text(json.dumps(custom("Toolbox", "default")))
        with Server(folder, None, "-f", "shop.yaml", command=("toolbox-operator", "preview")) as server:
            yield Shop(server, issuer, database)


def listed(lines):
    tables = {line: TABLES if line.table == "*" else [line.table.removeprefix("main.")] for line in lines}
    return {(line.action, table) for line in lines for table in tables[line]}


def says(lines, beginning):
    return any(each.startswith(beginning) for line in lines for each in line.caveats)


@pytest.mark.parametrize("seed", range(20, 28))
def test_the_report_lists_what_each_subject_really_reaches_and_nothing_else(shop, seed):
    shop.serve(random_manifests(seed, shop.issuer))
    review = review_files([str(shop.file)], "default")
    assert not [each for each in review.unknown if "mended" in each or "judged" in each]
    subjects = {"anonymous": {}} | {
        f"{name} at {service}": {service: claims}
        for name, (_, claims) in TRAITS.items()
        for service in SERVICES
    }
    named = [each for rule in shop.specs["rules"]["rules"] for each in rule["subjects"]]
    named += shop.specs["default"]["screening"][0]["exempt"]
    everything = {"groups": ["sales", "interns"], "team": "red"}
    for tool in ("tool0", "tool1", "tool2", "tool3", "free"):
        of_tool = [each for each in review.access if each.tool == tool]
        for subject, tokens in subjects.items():
            trait, _, service = subject.partition(" at ")
            is_named = not service or TRAITS[trait][0] | {"authService": service} in named
            heading = subject if is_named else f"anyone signed in at {service}"
            lines = [each for each in of_tool if each.subject == heading]
            case = tool, subject
            if more := {each: {} for each in SERVICES if says(lines, f"only with a token from {each}")}:
                assert not shop.reached(tool, shop.headers(tokens), SMALL)[0], case
            headers = shop.headers(tokens | more)
            reached, is_masked = shop.reached(tool, headers, SMALL)
            assert reached == listed(lines), case
            assert is_masked == any(each.masked for each in lines if each.action == "read"), case
            if lines and tool != "free":
                has_condition = says(lines, "only if") or says(lines, "not if")
                assert has_condition == (not shop.reached(tool, headers, LARGE)[0]), case
        for claims in ({}, {"groups": ["sales"], "team": "red"}, everything):
            both = shop.headers(dict.fromkeys(SERVICES, claims))
            assert shop.reached(tool, both, SMALL)[0] <= listed(of_tool), (tool, claims)
