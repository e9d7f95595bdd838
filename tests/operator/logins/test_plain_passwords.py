"""A server that declines TLS and asks for the password itself gets neither a source's nor the admin's."""

import asyncio
import struct
from contextlib import asynccontextmanager

import pytest

from toolbox_mcp.plugin import Sandbox, SourceContext, SourceError
from toolbox_mcp.sources import mysql, postgres
from toolbox_operator.logins.mysql import accounts
from toolbox_operator.logins.postgres import roles
from toolbox_operator.logins.roles import LoginError
from toolbox_operator.render.managed import AdminLogin

PASSWORD = "in-clear"
MYSQL_KEY_REQUEST = b"\x02"


async def as_postgres(reader, writer):
    (length,) = struct.unpack("!I", await reader.readexactly(4))
    await reader.readexactly(length - 4)
    if length == 8:
        writer.write(b"N")
        return await as_postgres(reader, writer)
    # After a notice, so that the request is not the first thing that arrives.
    writer.write(struct.pack("!cI4s", b"N", 8, b"Mx\0\0") + struct.pack("!cII", b"R", 8, 3))
    return await reader.read(1000)


async def as_mysql(reader, writer):
    protocol_41_with_plugins = struct.pack("<HBHHB", 0x8201, 45, 2, 0x0008, 21)
    greeting = b"\x0a8.4.0\0\1\0\0\0saltsalt\0" + protocol_41_with_plugins + bytes(10)
    greeting += b"saltsaltsalt\0caching_sha2_password\0"
    writer.write(struct.pack("<I", len(greeting)) + greeting)
    await reader.read(1000)
    needs_full_authentication = b"\x02\0\0\x02\x01\x04"
    writer.write(needs_full_authentication)
    return await reader.read(1000)


@asynccontextmanager
async def asking(engine):
    """Gives its port, and what the first client answers when it is asked for the password."""
    answers = asyncio.Queue()

    async def serve(reader, writer):
        answers.put_nowait(await {"postgres": as_postgres, "mysql": as_mysql}[engine](reader, writer))
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield server.sockets[0].getsockname()[1], answers.get


def gives_password_away(answer):
    return PASSWORD.encode() in answer or answer[4:] == MYSQL_KEY_REQUEST


@pytest.mark.parametrize("mode", [None, "prefer", "disable"])
@pytest.mark.parametrize("engine", ["postgres", "mysql"])
async def test_a_source_gives_its_password_away_only_with_disable(engine, mode, tmp_path):
    kind = {"postgres": postgres, "mysql": mysql}[engine].SOURCE
    async with asking(engine) as (port, answer):
        fields = {"host": "127.0.0.1", "port": port, "database": "d", "user": "u", "password": PASSWORD}
        config = kind.config(name="db", type=engine, tls={"mode": mode}, **fields)
        source = kind.open(config, SourceContext(Sandbox(tmp_path)))
        with pytest.raises(SourceError) as caught:
            await source.check()
        await source.close()
        assert gives_password_away(await answer()) == (mode == "disable")
    assert ("set tls.mode: disable" in caught.value.detail) == (mode != "disable")


@pytest.mark.parametrize("mode", [None, "disable"])
@pytest.mark.parametrize("engine", ["postgres", "mysql"])
async def test_the_admin_gives_its_password_away_only_with_disable(engine, mode):
    async with asking(engine) as (port, answer):
        admin = AdminLogin("127.0.0.1", port, "d", "u", PASSWORD, sslmode=mode)
        session = (
            roles.administer(admin, "d", None) if engine == "postgres" else accounts.administer(admin, None)
        )
        with pytest.raises(LoginError) as caught:
            await session.__aenter__()
        assert gives_password_away(await answer()) == (mode == "disable")
    assert ("set sslmode in the admin Secret" in str(caught.value)) == (mode != "disable")
