"""Writes the figures into docs/performance.md, with a chart."""

import math
import platform
from statistics import geometric_mean
from xml.sax.saxutils import escape

from benchmarks.page import DOCS, machine, table_head, write_block

_CALLS = table_head("Call", "Server's CPU, µs", "Ratio", "Database's CPU, µs", "Round trips")
_BESIDE_TOOLBOX = table_head("Work", "This server", "Toolbox", "Ratio")
_BESIDE_OTHERS = table_head("This server alone", "Measured", "Compared with", "Ratio")

_LABELS_WIDTH, _UNITS_PER_DOUBLING, _ROW_HEIGHT = 470, 62, 24


def summary(costs):
    figures = [cost.server for cost in costs]
    speed = 1 / geometric_mean(figure.ratio for figure in figures)
    worst = max(figures, key=lambda figure: figure.ratio)
    slower = sum(figure.ratio > 1 for figure in figures)
    return (
        f"Over {len(figures)} kinds of call, the geometric mean is **{speed:.2f} times** Toolbox's speed. "
        f'We are slower on {slower}.\nThe worst row is "{worst.name}", '
        f"at {worst.ratio:.1f} times Toolbox's CPU."
    )


def write(costs, figures, plan):
    postgres = plan.backends.postgres_server.sql("SHOW server_version").split()[0]
    [(mariadb,)] = plan.backends.mysql_server.sql("SELECT substring_index(version(), '-', 1)")
    versions = f"Python {platform.python_version()}, PostgreSQL {postgres}, MariaDB {mariadb}, Toolbox 1.15.0"
    rounds = f"Medians of {plan.rounds} rounds of {plan.seconds:g} s, with their range"
    rows = [summary(costs), "", _CALLS, *(cost.row() for cost in costs)]
    write_block("call", rows, f"{rounds}. {machine()}; {versions}.")
    compared = [figure.row() for figure in figures if figure.against_toolbox]
    alone = [figure.row() for figure in figures if not figure.against_toolbox]
    rows = [_BESIDE_TOOLBOX, *compared, "", _BESIDE_OTHERS, *alone]
    write_block("local", rows, "Medians with their range, from the same run.")
    ranked = sorted((cost.server for cost in costs), key=lambda figure: figure.ratio)
    (DOCS / "images/performance.svg").write_text(_chart(ranked))


def _chart(figures):
    """How many times as fast as Toolbox, on a scale of doublings."""
    parity, height = _LABELS_WIDTH + 3 * _UNITS_PER_DOUBLING, _ROW_HEIGHT * (len(figures) + 1) + 28
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 1080 {height}" font-family="sans-serif">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="{parity}" y="22" font-size="14" font-weight="bold">Times as fast as Toolbox</text>',
        f'<path d="M{parity} 32V{height - 8}" stroke="#555"/>',
    ]
    for number, figure in enumerate(figures, 1):
        better = 1 / figure.ratio
        length, top = math.log2(better) * _UNITS_PER_DOUBLING, number * _ROW_HEIGHT + 14
        label = escape(figure.name.replace("`", ""))
        parts += [
            f'<text x="{_LABELS_WIDTH}" y="{top + 15}" font-size="14" text-anchor="end">{label}</text>',
            f'<rect x="{parity + min(length, 0):.0f}" y="{top}" width="{abs(length):.0f}" height="20" '
            f'fill="{"#2b6cb0" if better >= 1 else "#c05621"}"/>',
            f'<text x="{parity + max(length, 0) + 6:.0f}" y="{top + 15}" font-size="14">{better:.1f}×</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
