"""Money is neither lost nor paid twice, and moves only as people agreed, whatever goes wrong.

BANK_TRANSFERS sets how many transfers the engines share, and FAULT_SEED which they are. `-s` shows counts.
"""

import asyncio
import os
from collections import Counter, defaultdict
from dataclasses import replace

import pytest

from tests.faults.bank import LIMIT, OPENING, PAID, RESERVE, SCRIPT, UNPAID, BusinessDay, Transfer, plan
from tests.support.accounts import ENGINES, Bank

TRANSFERS = int(os.environ.get("BANK_TRANSFERS", 1000))
SEED = int(os.environ.get("FAULT_SEED", 1))

EVENTS = {
    *("paid", "replayed", "not confirmed", "too little money", "rows changed", "approval void", "declined"),
    *("decision: approved", "decision: own proposal", "replica killed", "rival wrote"),
}
NETWORK_EVENTS = {"cut before a commit", "cut after a commit", "outcome unknown"}


def wrong_with(transfer, movements):
    """`movements` are the accounts and balances that its steps stored."""
    if len(movements) not in (0, 2):
        return f"stored {len(movements)} movements"
    if not movements:
        return "was not applied, but reported as paid" if PAID & set(transfer.endings) else None
    if set(transfer.endings) <= UNPAID:
        return "was applied, but reported as unpaid"
    if transfer.endings.count("paid") > 1:
        return "was reported as new twice"
    after = dict(movements)
    payer, payee, amount = transfer.payer, transfer.payee, transfer.amount
    effect = [{payer: after[payer] + amount, payee: after[payee] - amount}, after]
    if transfer.asks and effect not in transfer.confirmed:
        return f"had the effect {effect}, which its caller did not confirm"
    if amount > LIMIT and effect not in transfer.approved:
        return f"had the effect {effect}, which nobody approved"
    if set(transfer.results) - {after[payer]}:
        return f"left {after[payer]}, but reported another balance"
    return None


@pytest.mark.timeout(300 + TRANSFERS // 10)
@pytest.mark.parametrize("engine", ENGINES)
def test_each_transfer_is_applied_once_and_as_agreed(engine, postgres, mysql, issuer, tmp_path_factory):
    share = len(range(ENGINES.index(engine), TRANSFERS, len(ENGINES)))
    transfers = plan(share, SEED)
    bank = Bank(engine, postgres, mysql, tmp_path_factory.mktemp("bank"), SCRIPT)
    day = BusinessDay(bank, issuer, tmp_path_factory, SEED)
    asyncio.run(day.run(transfers))

    movements = defaultdict(list)
    for reference, account, balance in bank.sql("SELECT reference, account, balance FROM movement"):
        movements[int(reference)].append((int(account), int(balance)))
    applied = [each for each in transfers if movements[each.reference]]
    outcomes = Counter(
        f"{min(each.endings, key=lambda ending: (ending not in PAID, ending))}, "
        + ("applied" if movements[each.reference] else "not applied")
        for each in transfers
    )
    print(f"\n{engine}: {share} transfers")
    for title, counts in ("outcomes", outcomes), ("answers and faults", day.events):
        print(f"  {title}:", *(f"{n:8} {name}" for name, n in sorted(counts.items())), sep="\n")

    wrong = [f"{why}: {each}" for each in transfers if (why := wrong_with(each, movements[each.reference]))]
    assert not wrong, f"{len(wrong)} transfers went wrong, such as:\n" + "\n".join(wrong[:8])

    expected = {account: balance + day.gifts[account] for account, balance in OPENING.items()}
    expected[RESERVE] -= day.gifts.total()
    for each in applied:
        expected[each.payer] -= each.amount
        expected[each.payee] += each.amount
    balances = bank.balances()
    assert sum(balances) == sum(OPENING.values())
    assert balances == [expected[account] for account in sorted(expected)]

    done = bank.sql("SELECT coalesce(decided_by, 'nobody') FROM toolbox_journal WHERE state = 'done'")
    deciders = Counter("corp:approver" if each.amount > LIMIT else "nobody" for each in applied)
    assert Counter(name for (name,) in done) == deciders
    assert not (EVENTS if engine == "sqlite" else EVENTS | NETWORK_EVENTS) - set(day.events)


EFFECT = [{1: 500, 2: 0}, {1: 300, 2: 200}]
MOVED = list(EFFECT[1].items())
RIGHT = Transfer(0, 1, 2, 200, True, True, True, 1, False, 0, ["paid"], [300], [EFFECT], [EFFECT])


@pytest.mark.parametrize(
    ("changes", "movements", "report"),
    [
        ({}, MOVED * 2, "stored 4 movements"),
        ({}, [], "reported as paid"),
        ({"endings": ["declined"]}, MOVED, "reported as unpaid"),
        ({"endings": ["paid", "paid"]}, MOVED, "new twice"),
        ({}, [(1, 301), (2, 200)], "did not confirm"),
        ({"approved": []}, MOVED, "nobody approved"),
        ({"results": [300, 100]}, MOVED, "another balance"),
    ],
)
def test_a_transfer_that_went_wrong_would_be_noticed(changes, movements, report):
    assert wrong_with(RIGHT, MOVED) is None
    assert report in wrong_with(replace(RIGHT, **changes), movements)
