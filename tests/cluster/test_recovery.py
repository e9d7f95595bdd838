"""A broken object says what to do, harms no other, and recovers once it is mended."""

import random
import socket

import pytest

from tests.support.cluster_database import NodePostgres
from tests.support.cluster_objects import constant_tool, login, source, tool, toolset
from tests.support.cluster_traffic import CallFailed, rows


def test_a_tool_waits_for_its_missing_source(busy, database):
    busy.apply(constant_tool("early", 1, source="late"))
    busy.wait_unready("tool/early", saying="late")
    assert "Stalled" not in busy.conditions("tool/early")

    busy.apply(login(database, "late"), source(database, "late"))
    busy.wait_ready("tool/early")
    assert rows(busy.url(), "early") == [{"value": 1}]


def test_a_tool_with_too_few_parameters_is_stalled_until_it_has_them(busy):
    statement = "SELECT $1::int + $2::int AS total"
    a, b = ({"name": name, "type": "integer", "description": "A term."} for name in "ab")
    busy.apply(tool("add", statement, parameters=[a]))
    assert "parameters" in busy.wait_unready("tool/add", saying="$2")["message"]
    assert busy.conditions("tool/add")["Stalled"]["status"] == "True"

    busy.apply(tool("add", statement, parameters=[a, b]))
    busy.wait_ready("tool/add")
    assert rows(busy.url(), "add", a=2, b=3) == [{"total": 5}]


def test_an_unlabelled_secret_is_mended_by_the_command_in_the_status(busy, database):
    busy.apply(
        login(database, "private", label=None),
        source(database, "private"),
        constant_tool("on-private", 1, source="private"),
    )
    message = busy.wait_unready("source/private", saying="kubectl label")["message"]
    command = message[message.index("kubectl label") :].split("=source")[0] + "=source"

    busy.kubectl(*command.split()[1:])
    busy.wait_ready("tool/on-private")
    assert rows(busy.url(), "on-private") == [{"value": 1}]


def test_a_database_outage_fails_only_its_own_tools(busy):
    with NodePostgres() as server:
        flaky = server.new_database()
        busy.apply(
            login(flaky, "flaky"), source(flaky, "flaky"), constant_tool("on-flaky", 1, source="flaky")
        )
        busy.wait_ready("tool/on-flaky")

        server.stop()
        with pytest.raises(CallFailed, match=r"(?i)connect|reach"):
            rows(busy.url(), "on-flaky")
        assert flaky.host in busy.wait_unready("source/flaky", saying="Unreachable")["message"]
        busy.wait_unready("tool/on-flaky", saying="flaky")
        assert "Stalled" not in busy.conditions("source/flaky")
        assert busy.conditions("tool/steady")["Ready"]["status"] == "True"

        server.start()
        busy.wait_ready("source/flaky", "tool/on-flaky")
        assert rows(busy.url(), "on-flaky") == [{"value": 1}]


def test_a_database_that_never_answers_holds_up_no_other_tool(busy, database):
    # The kernel accepts connections to this socket, and nobody reads them.
    with socket.create_server((database.host, 0)) as mute:
        busy.apply(login(database, "stuck"), source(database, "stuck", port=mute.getsockname()[1]))
        busy.apply(constant_tool("meanwhile", 1))
        busy.wait_ready("tool/meanwhile")
        assert busy.conditions("source/stuck").get("Ready", {}).get("status") != "True"
        busy.delete("source/stuck")


@pytest.mark.parametrize("order", ["backwards", "shuffled"])
def test_objects_converge_in_any_order_with_no_toolbox_of_their_own(namespace, database, order):
    objects = [toolset("all", "one"), constant_tool("one", 1), source(database), login(database)]
    if order == "shuffled":
        random.Random(1).shuffle(objects)
    for each in objects:
        namespace.apply(each)
    namespace.wait_ready("toolset/all")
    assert rows(namespace.get("toolset/all")["status"]["url"], "one") == [{"value": 1}]
