"""What a query far past the limits adds to the server's memory. Run `python -m benchmarks.large_result`."""

import re
import tempfile
import time
from pathlib import Path

from tests.support.postgres import Postgres
from tests.support.postgres_tools import with_sql_tool
from tests.support.server import Server

MILLIONS = "SELECT n, md5(n::text) AS digest, now() AS at FROM generate_series(1, 3000000) n"
CASES = {
    "3 million rows": (MILLIONS, {}),
    "3 million rows, with only the byte limit": (MILLIONS, {"maxRows": 5_000_000}),
    "3 million rows of 10 kB": ("SELECT generate_series(1, 3000000), repeat('x', 10000)", {}),
    "arrays of a million NULLs": ("SELECT array_fill(NULL::int, '{1000000}'), generate_series(1, 9)", {}),
    "one value of 200 MB": ("SELECT repeat('x', 200000000)", {}),
}


def memory_mib(server, field):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+) kB", status)[1]) / 1024


def measure(postgres, sql, limits, result_format):
    """A new server each time, because the kernel's peak only rises."""
    config = with_sql_tool(postgres, "postgres", limits=limits)
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(folder, config, "--result-format", result_format) as server,
    ):
        server.rows("db", sql="SELECT 1")
        before, started = memory_mib(server, "VmRSS"), time.perf_counter()
        result = server.call("db", sql=sql)
        assert "the limit of" in result["content"][-1]["text"], result["content"][-1]
        return memory_mib(server, "VmHWM") - before, time.perf_counter() - started


def main():
    print("| Query | Format | Peak memory added | Time |\n| --- | --- | --- | --- |")
    with Postgres() as postgres:
        for name, (sql, limits) in CASES.items():
            for result_format in ("blocks", "array"):
                added, seconds = measure(postgres, sql, limits, result_format)
                print(f"| {name} | {result_format} | {added:.1f} MiB | {seconds:.1f} s |", flush=True)


if __name__ == "__main__":
    main()
