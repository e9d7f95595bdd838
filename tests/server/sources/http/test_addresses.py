"""Which addresses an HTTP source may reach. These are pure decisions; nothing is connected to."""

from ipaddress import ip_network

import pytest

from toolbox_mcp.sources.http.addresses import AddressRules

EVERYTHING = (ip_network("0.0.0.0/0"), ip_network("::/0"))
PUBLIC = ["93.184.216.34", "2606:4700::1", "::ffff:93.184.216.34"]
PRIVATE = ["10.96.0.1", "172.16.0.1", "192.168.1.1", "100.64.0.1", "fd12::1", "::ffff:10.0.0.1"]
THE_POD_AND_ITS_NODE = [
    *("127.0.0.1", "127.8.9.10", "0.0.0.0", "::1", "::", "169.254.169.254", "fe80::1%eth0", "224.0.0.1"),
    *("::ffff:127.0.0.1", "::127.0.0.1", "64:ff9b::a9fe:a9fe", "2002:7f00:1::"),
    *("100.100.100.200", "192.0.0.192", "fd00:ec2::254"),
]


def allowed(rules, hosts):
    return [host for host in hosts if rules.refusal(host) is None]


def test_by_default_only_public_addresses_are_reached():
    assert allowed(AddressRules(), PUBLIC + PRIVATE + THE_POD_AND_ITS_NODE) == PUBLIC


def test_a_file_may_open_private_networks():
    everything = PUBLIC + PRIVATE + THE_POD_AND_ITS_NODE
    assert allowed(AddressRules(allow_private=True), everything) == everything


@pytest.mark.parametrize("opened", [{}, {"allow_private": True}, {"allowed": EVERYTHING}])
def test_a_source_object_reaches_the_cluster_but_never_its_pod_or_node(opened):
    rules = AddressRules(confined=True, **opened)
    assert allowed(rules, PUBLIC + PRIVATE + THE_POD_AND_ITS_NODE) == PUBLIC + PRIVATE


def test_an_allowed_range_is_an_exception_to_a_blocked_one():
    rules = AddressRules(allowed=[ip_network("93.184.216.34")], blocked=[ip_network("93.184.0.0/16")])
    assert allowed(rules, ["93.184.216.34", "93.184.216.35", "::ffff:93.184.216.35"]) == ["93.184.216.34"]


def test_an_address_in_an_odd_spelling_is_refused():
    assert allowed(AddressRules(allow_private=True), ["2130706433", "127.1", "0177.0.0.1"]) == []
