"""A reply reads the same however the network cuts it up, and rows encode the same by either route."""

import asyncio
import json
import struct

from hypothesis import given, settings
from hypothesis import strategies as st

from toolbox_mcp.sources.postgres.driver.messages import read_rows
from toolbox_mcp.sources.postgres.driver.values import TEXT, RowEncoder
from toolbox_mcp.sources.postgres.driver.wire import Reply, Wire

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
# Lengths of 68 and 255 put the bytes of a row's marker and of NULL into a length.
cells = st.none() | st.text('D"\\é\n', max_size=4) | st.sampled_from(["D" * 68, "x" * 255, "y" * 256])
tables = st.lists(st.tuples(cells, cells, cells), max_size=30)


class Socket(asyncio.Transport):
    def set_protocol(self, protocol):
        pass

    def is_closing(self):
        return False

    def write(self, data):
        pass


def message(kind, body=b""):
    return kind + struct.pack("!i", len(body) + 4) + body


def data_row(row):
    values = (
        b"\xff" * 4 if cell is None else struct.pack("!i", len(cell.encode())) + cell.encode() for cell in row
    )
    return message(b"D", struct.pack("!h", len(row)) + b"".join(values))


async def receive(stream, step, reply):
    wire = Wire(Socket())
    done = wire.send(b"", reply)
    for start in range(0, len(stream), step):
        assert not done.done()
        wire.data_received(stream[start : start + step])
    return done.result()


@seeded
@given(tables, st.integers(1, 700), st.integers(0, 5000), st.integers(1, 30))
def test_the_rows_that_fit_are_kept_wherever_the_stream_is_cut(table, step, room, most):
    rows = list(map(data_row, table))
    guard = message(b"2") + data_row(["7"]) + message(b"C", b"SELECT 1\0")
    stream = b"".join(
        [guard, message(b"T", b"columns"), *rows, message(b"C", b"tag\0"), guard, message(b"Z", b"I")]
    )
    reply = asyncio.run(receive(stream, step, Reply(1, room, most)))
    fitting = [row for count, row in enumerate(rows, 1) if len(b"".join(rows[:count])) <= room][: most + 1]
    assert b"".join(run for run, _ in reply.runs) == b"".join(fitting)
    assert sum(count for _, count in reply.runs) == len(fitting)
    assert (reply.room < 0) == (fitting != rows or len(rows) > most)
    assert (reply.columns, reply.tag, read_rows(reply.earlier_row)) == (b"columns", b"tag\0", [[b"7"]])


@seeded
@given(tables, st.integers(0, 3), st.integers(0, 300), st.integers(0, 1))
def test_a_short_reply_reads_the_same_whole_as_a_byte_at_a_time(table, count, room, before):
    rows = b"".join(map(data_row, table[:count]))
    ending = message(b"C", b"SELECT 1\0") + message(b"Z", b"I")
    stream = message(b"2") + message(b"T", b"columns") + rows + ending
    whole, slow = (asyncio.run(receive(stream, step, Reply(before, room))) for step in (len(stream), 1))
    for reply in (whole, slow):
        reply.runs = [(b"".join(run for run, _ in reply.runs), sum(count for _, count in reply.runs))]
    assert whole == slow


@seeded
@given(tables)
def test_a_run_of_any_length_encodes_to_its_rows(table):
    encoder = RowEncoder([(name, TEXT) for name in (b"a", b"b", b"c")])
    items = encoder.encode(b"".join(map(data_row, table)), len(table))
    assert [tuple(json.loads(item).values()) for item in items] == table
