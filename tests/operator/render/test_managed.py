"""What an admin Secret lets a Source exclude, write and share, and where its login may be sent."""

import json

import msgspec
import pytest

from tests.support.cluster_objects import secret, toolbox
from tests.support.rendering import as_objects, database, render_all, with_metadata
from toolbox_operator.api.names import CREDENTIALS_LABEL, GROUP, MANAGED_BY_LABEL, OPERATOR
from toolbox_operator.manifests.validation import faults_in

ADMIN = {"host": "primary.test", "port": "5432", "dbname": "hotels", "username": "root", "password": "canary"}
SHARED = {"adminSecretRef": {"name": "admin", "namespace": "databases"}}
UPDATE_ROOMS = {"write": [{"table": "rooms", "privileges": ["UPDATE"]}]}


def admin(label="admin", **annotations):
    annotations = {f"{GROUP}/{key.replace('_', '-')}": value for key, value in annotations.items()}
    return with_metadata(secret("admin", label, **ADMIN), annotations=annotations)


def record(**data):
    labels = {MANAGED_BY_LABEL: OPERATOR, CREDENTIALS_LABEL: "operator"}
    return with_metadata(secret("toolbox-login.db", username="a", password="reads", **data), labels=labels)


def rendered(managed, *others, shared=None, **fields):
    fields = {"host": "primary.test", "port": 5432} | fields
    source = database(credentials={"managed": {"adminSecretRef": {"name": "admin"}} | managed}, **fields)
    shared = {"databases/admin": as_objects([shared])[0]} if shared else {}
    return render_all(toolbox(), source, *others, shared_secrets=shared).contents.sources["Source/db"]


def excluded(source):
    return [str(column) for column in source.login.access.exclude]


def test_the_admins_exclusions_are_added_to_the_authors():
    floor = admin(exclude="staff.password,\n hr.pay.amount\nhotels.public.a.b, other.public.c.d,")
    assert excluded(rendered({"exclude": ["guests.email"]}, floor)) == [
        "hr.pay.amount",
        "public.a.b",
        "public.guests.email",
        "public.staff.password",
    ]


def test_choosing_another_mysql_database_does_not_move_the_admins_exclusions():
    floor = admin(exclude="staff.password", databases="*")
    source = rendered({"exclude": ["a.b"], "schemas": ["hotels"]}, floor, type="mysql", database="decoy")
    assert excluded(source) == ["decoy.a.b", "hotels.staff.password"]


@pytest.mark.parametrize("floor", ["password", "*", "staff.", "a.b.c.d.e"])
def test_an_admins_exclusion_that_names_no_column_allows_nothing(floor):
    source = rendered({}, admin(exclude=floor))
    assert (source.login, source.entry.problem.reason) == (None, "NotAllowed")


def test_a_source_is_served_only_once_its_present_exclusions_are_enforced():
    one, two = {"exclude": ["a.b"]}, {"exclude": ["a.b", "a.c"]}
    withheld = [{"name": "public.a.b", "reason": "is excluded"}]
    enforced = record(
        enforced=rendered(one, admin()).login.access.restrictions_digest,
        withheld=json.dumps(withheld),
        rotated_at="2030-01-02T03:04:05.678+00:00",
    )
    cases = [({}, record()), (one, record()), (one, enforced), (two, enforced)]
    assert [rendered(managed, admin(), kept).entry.shipped for managed, kept in cases] == [True, False] * 2
    assert rendered(one, admin(), enforced).details == {
        "rotatedAt": "2030-01-02T03:04:05Z",
        "withheld": withheld,
    }


@pytest.mark.parametrize(
    ("annotations", "allowed"),
    [
        ({}, False),
        ({"writable": "guests, other.rooms"}, False),
        ({"writable": "guests, rooms"}, True),
        ({"writable": "public.rooms"}, True),
        ({"writable": "*"}, True),
    ],
)
def test_a_write_needs_its_table_listed(annotations, allowed):
    assert bool(rendered(UPDATE_ROOMS, admin(**annotations)).login) == allowed


def test_a_journal_needs_its_table_listed():
    assert "does not allow public.toolbox_journal" in rendered({}, admin(), journal={}).entry.problem.message
    allowed = rendered({}, admin(writable="toolbox_journal"), journal={})
    assert allowed.login.access.journal == ("public", "toolbox_journal")


def test_a_write_stays_within_the_allowed_schemas():
    source = rendered({"write": [{"table": "hr.pay", "privileges": ["DELETE"]}]}, admin(writable="*"))
    assert "does not allow hr" in source.entry.problem.message


def test_a_read_only_source_cannot_ask_to_write():
    assert "not both" in rendered(UPDATE_ROOMS, admin(writable="*"), readOnly=True).entry.problem.message


def test_a_shared_secret_names_the_admins_server_whatever_the_source_says():
    source = rendered(
        SHARED, record(), shared=admin(namespaces="sales, travel", hosts="b.test"), host="b.test"
    )
    assert (source.login.admin_secret, source.login.admin.host) == ("databases/admin", "primary.test")
    assert "canary" not in repr([each.value for each in source.entry.credentials])


@pytest.mark.parametrize(
    ("fields", "hosts", "allowed"),
    [
        ({"host": "PRIMARY.test"}, "", True),
        ({"port": None}, "", True),
        ({"port": None, "type": "mysql"}, "", False),
        ({"port": 5433}, "", False),
        ({"host": "mine.test"}, "", False),
        ({"host": "primary.test.mine.test"}, "", False),
        ({"host": None, "config": {"host": "mine.test"}}, "", False),
        ({"host": "replica.test"}, "pooler.test:6432,\n replica.test", True),
        ({"host": "replica.test", "port": 6432}, "pooler.test:6432, replica.test", False),
        ({"host": "pooler.test", "port": 6432}, "pooler.test:6432", True),
        ({"host": "pooler.test"}, "pooler.test:6432", False),
        ({"host": "2001:db8::1", "port": 6432}, "[2001:db8::1]:6432", True),
    ],
    ids=str,
)
def test_a_login_goes_only_to_an_address_that_the_admin_secret_names(fields, hosts, allowed):
    source = rendered({}, admin(hosts=hosts), record(), **fields)
    assert (bool(source.login), bool(source.entry.credentials)) == (allowed, allowed)
    assert allowed or source.entry.problem.reason == "NotAllowed"


def test_an_address_from_a_secret_is_checked_too_and_is_not_shown():
    config_from = [{"path": "host", "secretKeyRef": {"name": "mine", "key": "host"}}]
    source = rendered({}, admin(), secret("mine", host="mine.test"), host=None, configFrom=config_from)
    assert "to be sent to [redacted]:5432" in source.entry.problem.message


@pytest.mark.parametrize("hosts", ["*", "https://replica.test", "replica.test:65536", "2001:db8::1"])
def test_a_listed_host_that_is_no_address_is_named(hosts):
    assert rendered({}, admin(hosts=hosts)).entry.problem.message.startswith(f"{hosts} in the annotation")


@pytest.mark.parametrize("namespace", ["travel", "databases"])
def test_validate_gives_the_edit_for_an_address_as_the_status_does(namespace):
    managed = {"adminSecretRef": {"name": "admin", "namespace": namespace}}
    owner = with_metadata(admin(namespaces="travel"), namespace=namespace)

    def faults(*others, **fields):
        objects = as_objects([database(credentials={"managed": managed}, **fields), *others])
        return [each.message for each in faults_in(msgspec.to_builtins(objects))]

    status = rendered(managed, admin(), shared=owner, host="mine.test").entry.problem.message
    assert status.endswith(f"have an admin add mine.test:5432 to its annotation {GROUP}/hosts")
    assert faults(owner, host="mine.test") == [status]
    assert faults(owner, host="primary.test") == faults(host="mine.test") == []


def test_a_secret_that_is_not_shared_cannot_be_told_from_one_that_is_absent():
    secrets = None, admin(), admin(namespaces="travel-2"), admin("source", namespaces="*")
    [problem] = {rendered(SHARED, admin(), shared=each).entry.problem for each in secrets}
    assert problem.reason == "NotAllowed"


def test_a_shared_secret_is_out_of_reach_of_config_from():
    config_from = [{"path": "host", "secretKeyRef": {"name": "databases/admin", "key": "password"}}]
    source = rendered(SHARED, shared=admin(namespaces="*"), configFrom=config_from)
    assert source.entry.problem.reason == "MissingSecret"


def test_passwords_are_hashed_unless_the_admin_secret_says_otherwise():
    plain, default = (rendered({}, each).login.admin for each in (admin(password_format="plain"), admin()))
    assert (plain.sends_passwords, default.sends_passwords) == (True, False)
    assert "neither hashed nor plain" in rendered({}, admin(password_format="clear")).entry.problem.message


OWN_ROOMS = {"filters": [{"table": "rooms", "column": "guest", "claim": "sub"}], "shared": ["hotels"]}


def test_row_security_is_allowed_only_on_the_tables_that_the_admin_lists():
    for listed in {}, {"row_security": "hotels, other.rooms"}:
        problem = rendered({"rows": OWN_ROOMS}, admin(**listed)).entry.problem
        assert problem.reason == "NotAllowed"
        assert "does not allow row security on public.rooms" in problem.message
    for listed in "rooms", "public.rooms", "*":
        assert rendered({"rows": OWN_ROOMS}, admin(row_security=listed)).login.access.rows.claims == ["sub"]


@pytest.mark.parametrize(
    ("rows", "fields", "complaint"),
    [
        (OWN_ROOMS, {"type": "mysql"}, "MySQL has no row security"),
        (OWN_ROOMS, {"claimSettings": [{"setting": "a.b", "claim": "c"}]}, "not both"),
        (OWN_ROOMS | {"shared": ["public.rooms"]}, {}, "public.rooms is both filtered and shared"),
        ({"filters": [{"table": "rooms", "column": "guest"}]}, {}, "column and claim go together"),
        ({"filters": [{"table": "rooms"}]}, {}, "set exactly one of column, through"),
        ({"filters": [{"table": "rooms", "through": "hotel"}]}, {}, "no filter has a claim"),
    ],
)
def test_rows_that_cannot_work_are_invalid(rows, fields, complaint):
    problem = rendered({"rows": rows}, admin(row_security="*"), **fields).entry.problem
    assert problem.reason == "Invalid"
    assert complaint in problem.message


def test_a_source_is_served_only_under_its_present_filters_and_with_a_field_that_an_older_pod_refuses():
    allowed = admin(row_security="*")
    enforced = rendered({"rows": OWN_ROOMS}, allowed).login.access.restrictions_digest
    kept = record(enforced=enforced, signing_key="v1:canary", group="tb_db")
    entry = rendered({"rows": OWN_ROOMS}, allowed, kept).entry
    assert entry.body["rowIdentity"] == {"functionsIn": "tb_db", "claims": ["sub"]}
    assert (("rowIdentity", "key"), "v1:canary") in [(each.path, each.value) for each in entry.credentials]
    assert rendered({"rows": OWN_ROOMS | {"shared": []}}, allowed, kept).entry.problem.reason == "Pending"


def test_claim_settings_are_rendered_with_a_field_that_an_older_pod_refuses():
    source = rendered({}, admin(), record(), claimSettings=[{"setting": "a.b", "claim": "c"}])
    assert source.entry.body["sharedTables"] == []
