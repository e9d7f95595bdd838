"""Groups, and the hints with which lists may be cached."""

from tests.support.wire import STATELESS, TOOLBOX, Wire


def test_a_group_lists_its_members_in_its_order_and_refuses_the_rest(url):
    wire = Wire(f"{url}/small")
    assert list(wire.tools()) == ["echo", "count"]
    assert wire.error("tools/call", name="chatty") == (200, -32602)
    assert Wire(f"{url}/absent").error("tools/list") == (200, -32600)


def test_groups_are_described_to_clients_with_the_extension(url):
    wire = Wire(url, STATELESS, TOOLBOX)
    assert wire.result("groups/list")["groups"] == [{"name": "small", "description": "Two tools."}]
    group = wire.result("groups/get", name="small")
    assert ([tool["name"] for tool in group["tools"]], group["prompts"]) == (["echo", "count"], [])
    assert wire.error("groups/get", name="absent") == (200, -32602)
    assert Wire(url).error("groups/list") == (400, -32021)


def test_a_list_has_its_groups_cache_hints(url):
    listed = Wire(f"{url}/small").result("tools/list")
    assert (listed["ttlMs"], listed["cacheScope"]) == (5, "public")


def test_a_cursor_is_refused_since_none_is_ever_issued(url):
    assert Wire(url).error("tools/list", cursor="2") == (200, -32602)


def test_what_a_policy_denies_is_in_no_list_and_no_list_is_public(start):
    rule = {"effect": "deny", "targets": [{"toolsets": ["small"]}, {"prompts": ["greet"]}]}
    policy = {"kind": "accessPolicy", "name": "closed", "rules": [rule]}
    wire = Wire(f"{start(policy).url}/mcp", STATELESS, TOOLBOX)
    assert "chatty" in wire.tools()
    assert "echo" not in wire.tools()
    assert wire.result("tools/list")["cacheScope"] == "private"
    assert wire.result("groups/list")["groups"] == []
    assert wire.error("groups/get", name="small") == (200, -32602)
    reference, typed = {"type": "ref/prompt", "name": "greet"}, {"name": "language", "value": ""}
    assert wire.error("completion/complete", ref=reference, argument=typed) == (200, -32602)
    assert wire.error("tools/call", name="echo", arguments={"text": "a"}) == (403, -32600)
