"""Streams the results of a statement into rows, within a call's limits."""

from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from typing import Any

from asyncmy.constants import FIELD_TYPE

from toolbox_mcp.plugin import Limits, RowCollector, Rows
from toolbox_mcp.sources.mysql.driver.values import reader, shortest_float
from toolbox_mcp.sources.mysql.driver.wire import MysqlWire
from toolbox_mcp.sources.sql.row_format import row_encoder


async def read_results(
    wire: MysqlWire, limits: Limits, *, binary: bool, may_abandon: bool
) -> tuple[Rows | None, bool]:
    """The rows of every result, or None if some text is not UTF-8; and whether the server has finished.

    A read may be abandoned. Anything else is read to its end, which alone tells what it has stored.
    """
    collector = RowCollector(limits)
    rows, affected, decoded = collector.rows, 0, True
    headings: set[tuple[str, ...]] = set()
    while True:
        if columns := await wire.columns():
            readers = [reader(column, binary=binary, mariadb=wire.mariadb) for column in columns]
            ended = False
            if decoded and not rows.truncated:
                if (heading := tuple(column.name for column in columns)) not in headings:
                    headings.add(heading)
                    rows.columns = (*rows.columns, *heading)
                batches = wire.batches(readers, binary=binary, longest=limits.max_bytes)
                try:
                    ended = await _collect(batches, _encoder(columns, binary), collector)
                except UnicodeDecodeError:
                    decoded = False
            if not ended:
                if may_abandon:
                    return rows if decoded else None, False
                async for _ in wire.batches([each.undecoded() for each in readers], binary=binary, longest=0):
                    pass
        else:
            affected += wire.affected
        if not wire.more_results:
            rows.affected = None if headings else affected
            return rows if decoded else None, True


async def _collect(
    batches: AsyncGenerator[Sequence[tuple[Any, ...] | None], None],
    encode: Callable[[Sequence[Any]], bytes],
    collector: RowCollector,
) -> bool:
    """Whether the result was read to its end."""
    rows = collector.rows
    async with aclosing(batches):
        async for batch in batches:
            for row in batch:
                if rows.truncated:
                    return False  # sql_select_limit ends most reads after one surplus row. This is a second.
                if row is None:
                    collector.overflow()
                elif not collector.add(item := encode(row)):
                    await collector.add_when_free(item)
    return True


def _encoder(columns: Sequence[Any], binary: bool) -> Callable[[Sequence[Any]], bytes]:
    encode = row_encoder(column.name for column in columns)
    narrow = [binary and column.type_code == FIELD_TYPE.FLOAT for column in columns]
    if not any(narrow):
        return encode
    return lambda row: encode(
        shortest_float(value) if is_narrow else value for value, is_narrow in zip(row, narrow, strict=True)
    )
