"""Streams the results of a statement into rows, within a call's limits."""

from collections.abc import Callable, Sequence
from contextlib import aclosing
from typing import Any

from asyncmy.constants import FIELD_TYPE

from toolbox_mcp.plugin import Limits, RowCollector, Rows
from toolbox_mcp.sources.mysql.values import reader, shortest_float
from toolbox_mcp.sources.mysql.wire import Wire
from toolbox_mcp.sources.sql.row_format import row_encoder


async def read_results(wire: Wire, limits: Limits, *, binary: bool, may_abandon: bool) -> tuple[Rows, bool]:
    """The rows of every result, and whether the server has finished.

    Past a limit a read may be abandoned. Anything else is read to its end, or its writes would be undone.
    """
    collector = RowCollector(limits)
    rows, affected, has_columns = collector.rows, 0, False
    while True:
        if columns := await wire.columns():
            has_columns = True
            encode = _encoder(columns, binary)
            readers = [reader(column, binary=binary) for column in columns]
            async with aclosing(wire.batches(readers, binary=binary, longest=limits.max_bytes)) as batches:
                async for batch in batches:
                    for row in batch:
                        if rows.truncated:
                            # sql_select_limit ends most reads after one surplus row, and this is a second.
                            if may_abandon:
                                return rows, False
                            break
                        if row is None:
                            collector.overflow()
                        else:
                            collector.add(encode(row))
        else:
            affected += wire.affected
        if not wire.more_results:
            rows.affected = None if has_columns else affected
            return rows, True


def _encoder(columns: Sequence[Any], binary: bool) -> Callable[[Sequence[Any]], bytes]:
    encode = row_encoder(column.name for column in columns)
    narrow = [binary and column.type_code == FIELD_TYPE.FLOAT for column in columns]
    if not any(narrow):
        return encode
    return lambda row: encode(
        shortest_float(value) if is_narrow else value for value, is_narrow in zip(row, narrow, strict=True)
    )
