"""We give the rows and leave the tables that a tool's author meant, or we refuse and change nothing.

DIFFERENTIAL_CASES sets how many cases the engines share, and DIFFERENTIAL_SEED which. DIFFERENTIAL_ONLY
replays one case by its number. `-s` shows the share refused.
"""

import os
from datetime import datetime
from decimal import Decimal

import pytest

from tests.differential import engines
from tests.differential.cases import ALL, Step, generate
from tests.differential.comparison import Answer, Comparison, fault_in
from tests.differential.engines import MASKED_CANARY, Table

CASES = int(os.environ.get("DIFFERENTIAL_CASES", 2000))
SEED = int(os.environ.get("DIFFERENTIAL_SEED", 1))
ONLY = os.environ.get("DIFFERENTIAL_ONLY")
CASES_FOR_A_SERVER = 5000


@pytest.fixture(params=ALL)
def engine(request, tmp_path):
    match request.param:
        case "postgres":
            return engines.Postgres(request.getfixturevalue("postgres"))
        case "mysql":
            return engines.Mysql(request.getfixturevalue("mysql"))
        case "sqlite":
            return engines.Sqlite(tmp_path)
        case "duckdb":
            return engines.Duckdb(tmp_path)


@pytest.mark.timeout(300 + CASES // 20)
async def test_a_call_does_what_its_author_meant_or_nothing_and_shows_no_canary(engine, tmp_path):
    numbers = [int(ONLY)] if ONLY else range(CASES // len(ALL))
    comparison = Comparison(engine, tmp_path)
    for start in range(0, len(numbers), CASES_FOR_A_SERVER):
        await comparison.run(list(generate(engine, SEED, numbers[start : start + CASES_FOR_A_SERVER])))

    shares = (f"{name} {count / len(numbers):.1%}" for name, count in comparison.outcomes.most_common())
    print(f"\n{engine.name}: {len(numbers)} cases: {', '.join(shares)}")

    if comparison.faults:
        examples = (f"{kind}, {len(each)} times, as in {each[0]}" for kind, each in comparison.faults.items())
        replay = f"Replay one with DIFFERENTIAL_SEED={SEED} DIFFERENTIAL_ONLY=<case> pytest -k {engine.name}"
        pytest.fail("\n\n".join([*examples, replay]), pytrace=False)
    assert not comparison.leaks


def rows(*blocks):
    return Answer(" ".join(blocks), blocks=blocks)


def one(value, column="n"):
    return Table([column], [(value,)])


@pytest.mark.parametrize(
    ("answer", "expected", "fault"),
    [
        (rows('{"n":140}'), one(126.0), "rows differ"),
        (rows('{"n":"1"}'), one(1), "rows differ"),
        (rows('{"n":null}'), one(""), "rows differ"),
        (rows('{"m":1}'), one(1), "rows differ"),
        (rows('{"n":1}', '{"n":1}'), one(1), "rows differ"),
        (rows('{"n":1}'), Table(["n"], []), "rows differ"),
        (rows('{"n":1.1234567890123457}'), one(Decimal("1.123456789012345678")), "rows differ"),
        (rows('{"instant":"2024-01-02T00:00:00"}'), one(datetime(2024, 1, 2), "instant"), "rows differ"),
        (rows(), ValueError("no such column"), "had to be refused"),
        (Answer("no", refused=True), one(1), "plainly correct"),
        (Answer(f"Failing row contains {MASKED_CANARY}", refused=True), ValueError(), "canary"),
    ],
)
def test_a_wrong_answer_would_be_noticed(answer, expected, fault):
    assert fault in fault_in(Step({}, {}, [], must_work=True), answer, expected)
