import threading
from concurrent.futures import ThreadPoolExecutor

from tests.support.definitions import MEMORY, sqlite_tool
from tests.support.ports import free_port
from tests.support.server import config_text
from tests.support.waiting import eventually


def postgres_tool(name, statement="SELECT 1 AS one", **fields):
    return sqlite_tool(name, statement, type="postgres-sql", **fields)


def source(postgres, database="postgres", **fields):
    return {"kind": "source"} | postgres.source(database, **fields)


def health(server, name):
    return server.status()["objects"][name]


def connections(postgres, database):
    return int(postgres.sql(f"SELECT count(*) FROM pg_stat_activity WHERE datname = '{database}'"))


def test_a_swapped_link_is_noticed_as_on_a_mounted_volume(serve, tmp_path):
    for version in ("old", "new"):
        (tmp_path / version).mkdir()
        (tmp_path / version / "t.yaml").write_text(config_text([MEMORY, sqlite_tool(version)]))
    (tmp_path / "..data").symlink_to("old")
    (tmp_path / "t.yaml").symlink_to("..data/t.yaml")
    server = serve(None, "--config", "t.yaml", folder=tmp_path)
    assert list(server.tools()) == ["old"]
    (tmp_path / "..next").symlink_to("new")
    (tmp_path / "..next").replace(tmp_path / "..data")
    eventually(lambda: list(server.tools()) == ["new"])


def test_a_file_added_to_the_folder_is_served(serve, tmp_path):
    (tmp_path / "a.yaml").write_text(config_text([MEMORY, sqlite_tool("a")]))
    server = serve(None, "--config-folder", tmp_path)
    (tmp_path / "b.yaml").write_text(config_text([sqlite_tool("b")]))
    eventually(lambda: list(server.tools()) == ["a", "b"])


def test_an_unparsable_or_empty_file_keeps_the_last_catalog(serve):
    server = serve([MEMORY, sqlite_tool("kept")])
    for text, logged in (("tools: [", "is not valid YAML"), ("", "is empty")):
        server.rewrite(text, wait=False)
        eventually(lambda logged=logged: logged in server.logs())
        assert server.rows("kept") == [{"one": 1}]


def test_disable_reload_reads_the_file_once(serve, tmp_path):
    config = [MEMORY, sqlite_tool("first")]
    frozen = serve(config, "--disable-reload", folder=tmp_path)
    serve(None, folder=tmp_path).rewrite([MEMORY, sqlite_tool("second")])
    assert list(frozen.tools()) == ["first"]


def test_renaming_a_tool_thirty_times_keeps_the_same_pool(serve, postgres):
    database = postgres.create_database()
    server = serve([source(postgres, database), postgres_tool("tool0")])
    for number in range(1, 31):
        server.rewrite([source(postgres, database), postgres_tool(f"tool{number}")])
        assert server.rows(f"tool{number}") == [{"one": 1}]
    assert connections(postgres, database) <= 3


def test_a_running_call_finishes_on_its_old_source_which_then_closes(serve, postgres):
    old, new = postgres.create_database("CREATE TABLE gate (open bool)"), postgres.create_database()
    postgres.sql(
        "CREATE FUNCTION wait() RETURNS text LANGUAGE plpgsql AS $$ BEGIN"
        " WHILE NOT EXISTS (SELECT FROM gate) LOOP PERFORM pg_sleep(0.02); END LOOP; RETURN 'old'; END $$",
        old,
    )
    server = serve([source(postgres, old), postgres_tool("which", "SELECT wait() AS db")])
    with ThreadPoolExecutor() as pool:
        running = pool.submit(server.rows, "which")
        eventually(lambda: postgres.sql("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
        server.rewrite([source(postgres, new), postgres_tool("which", "SELECT 'new' AS db")])
        assert server.rows("which") == [{"db": "new"}]
        postgres.sql("INSERT INTO gate VALUES (true)", old)
        assert running.result() == [{"db": "old"}]
    eventually(lambda: connections(postgres, old) == 0)


def test_no_call_fails_while_its_source_is_replaced_again_and_again(serve, postgres):
    def config(number):
        return [source(postgres, queryParams={"application_name": f"v{number}"}), postgres_tool("one")]

    server, done = serve(config(0)), threading.Event()

    def traffic():
        answers = []
        while not done.is_set():
            answers += server.rows("one")
        return answers

    with ThreadPoolExecutor() as pool:
        callers = [pool.submit(traffic) for _ in range(2)]
        try:
            for number in range(1, 9):
                server.rewrite(config(number))
        finally:
            done.set()
    assert {answer["one"] for caller in callers for answer in caller.result()} == {1}


def test_a_dead_source_and_an_orphan_tool_leave_the_rest_serving(serve, postgres):
    server = serve(
        [
            MEMORY,
            source(postgres, name="dead", port=free_port()),
            sqlite_tool("fine"),
            postgres_tool("stranded", source="dead"),
            sqlite_tool("orphan", source="absent"),
        ]
    )
    assert server.rows("fine") == [{"one": 1}]
    assert "127.0.0.1" not in server.error("stranded")
    eventually(lambda: health(server, "tool/stranded")["reason"] == "SourceNotReady")
    assert health(server, "source/dead")["reason"] == "Unreachable"
    assert health(server, "tool/orphan")["reason"] == "MissingReference"
    assert server.http.get(f"{server.admin_url}/readyz").status_code == 200


def test_status_names_a_failed_login_until_the_new_password_arrives(serve, postgres):
    postgres.sql("CREATE ROLE rotated LOGIN PASSWORD 'first-canary'")
    server = serve([source(postgres, user="rotated", password="first-canary"), postgres_tool("one")])
    assert server.rows("one") == [{"one": 1}]
    postgres.sql(
        "ALTER ROLE rotated PASSWORD 'second-canary';"
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = 'rotated'"
    )
    server.error("one")
    eventually(lambda: "rotated" in health(server, "source/db")["message"])
    server.rewrite([source(postgres, user="rotated", password="second-canary"), postgres_tool("one")])
    assert server.rows("one") == [{"one": 1}]
    eventually(lambda: health(server, "source/db")["state"] == "ready")
    assert "canary" not in server.logs() + str(server.status())
