"""What the UI's routes give away, and to whom."""

from tests.support.definitions import MEMORY, sqlite_tool
from tests.support.issuer import Issuer
from tests.support.ports import free_port
from tests.support.waiting import eventually


def failing(server, headers=None):
    reports = server.http.get(f"{server.url}/ui/health", headers=headers).json()["reports"]
    return {report["name"]: report["message"] for report in reports if report["state"] == "failed"}


def test_the_ui_is_off_until_a_reload_turns_it_on(serve):
    server = serve([MEMORY])

    def statuses():
        paths = ("/ui", "/ui/", "/ui/main.js", "/ui/health", "/ui/..%2Fhealth.py")
        return [server.http.get(server.url + path).status_code for path in paths]

    assert statuses() == [404] * 5
    server.rewrite([MEMORY, {"kind": "settings", "ui": True}])
    assert statuses() == [307, 200, 200, 200, 404]
    assert "sandbox" in server.http.get(f"{server.url}/ui/frame.html").headers["content-security-policy"]


def test_health_names_no_host_or_user_of_a_source_that_is_down(serve):
    login = {
        "host": "127.0.0.1",
        "port": free_port(),
        "user": "reporter",
        "password": "hunter2",
        "database": "x",
    }
    source = {"kind": "source", "name": "db", "type": "postgres", **login}
    server = serve([source, sqlite_tool("report", type="postgres-sql")], "--ui")
    message = eventually(lambda: failing(server))["report"]
    assert "127.0.0.1" in server.status()["objects"]["tool/report"]["message"]
    assert message
    assert not any(str(login[field]) in message for field in ("host", "port", "user", "password"))


def test_health_needs_the_same_token_and_obeys_the_same_policy_as_mcp(serve):
    rule = {"effect": "deny", "subjects": [{"claims": {"sub": "bob"}}], "targets": [{"tools": ["payroll"]}]}
    with Issuer() as issuer:
        documents = [
            MEMORY,
            {"kind": "authService", **issuer.service(mcpEnabled=True)},
            {"kind": "accessPolicy", "name": "pay", "rules": [rule]},
            sqlite_tool("payroll", "SELECT * FROM salaries"),
            sqlite_tool("menu", "SELECT * FROM dishes"),
            sqlite_tool("invalid", type="unknown"),
        ]
        server = serve(documents, "--ui")
        alice, bob = ({"authorization": f"Bearer {issuer.token(sub=name)}"} for name in ("alice", "bob"))
        eventually(lambda: failing(server, alice).keys() == {"payroll", "menu"})
        assert failing(server, bob).keys() == {"menu"}
        assert server.http.get(f"{server.url}/ui/health").status_code == 401
