"""`python -m benchmarks.local [NAME...]`. A run of all of them rewrites docs/performance.md."""

import os
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial

import click
import uvloop

from benchmarks.local import report
from benchmarks.local.backends import Backends
from benchmarks.local.calls import launch, race
from benchmarks.local.contenders import OTHER_CORES
from benchmarks.local.contests import CONTESTS
from benchmarks.local.workloads import WORKLOADS
from benchmarks.page import verdict

CALLS = {name: partial(race, workload) for name, workload in WORKLOADS.items()} | {"launch": launch}


@dataclass(frozen=True)
class Plan:
    backends: Backends
    rounds: int
    seconds: float


@click.command(epilog=f"A NAME may hold *. The names are: {', '.join([*CALLS, *CONTESTS])}.")
@click.argument("names", nargs=-1)
@click.option("--rounds", default=5, show_default=True)
@click.option("--seconds", default=0.25, show_default=True, help="The length of a round for each server.")
def main(names, rounds, seconds):
    if not OTHER_CORES:
        raise click.ClickException(
            "this needs two cores: one for the server, one for the database and the load"
        )
    known = [*CALLS, *CONTESTS]
    for pattern in names:
        if not any(fnmatch(name, pattern) for name in known):
            raise click.ClickException(f"nothing is named {pattern}; --help lists the names")
    chosen = [name for name in known if any(fnmatch(name, pattern) for pattern in names or ["*"])]
    os.sched_setaffinity(0, OTHER_CORES)
    with Backends() as backends:
        plan = Plan(backends, rounds, seconds)
        costs, figures = uvloop.run(run(chosen, plan))
        if not names:
            report.write(costs, figures, plan)


async def run(names, plan):
    """Prints each row beside its target."""
    costs, figures = [], []
    for name in names:
        if name in CALLS:
            costs.append(await CALLS[name](plan))
            click.echo(costs[-1].row() + verdict(costs[-1].server))
            continue
        async for figure in CONTESTS[name](plan):
            figures.append(figure)
            click.echo(figure.row() + verdict(figure))
    if costs:
        click.echo(report.summary(costs))
    return costs, figures


main()
