"""A login that a release made goes on working, and the operator takes it over."""

from string import Template

import pytest
import yaml

from tests.support.release import RELEASES, STORED


def restore(site, release):
    """Puts the release's roles into the database, and its Secret into the store."""
    request = site.request
    site.as_owner("ALTER TABLE guests ADD ssn text")
    names = {
        "ADMIN": request.admin.username,
        "DATABASE": request.database,
        "DATABASE_PATTERN": request.database.replace("_", r"\_"),
    }
    if request.engine == "postgres":
        names["GUESTS_OID"] = site.sql("SELECT 'guests'::regclass::oid").strip()
    text = Template((STORED / release / "logins.yaml").read_text()).safe_substitute(names)
    stored = yaml.safe_load(text)[request.engine]
    site.store.data = stored["secret"]
    site.as_owner(Template(stored["roles"]).safe_substitute(GROUP=stored["secret"]["group"]))
    return stored["secret"]


@pytest.mark.parametrize("release", RELEASES)
async def test_a_stored_login_keeps_its_name_password_and_session_and_can_be_rotated(site, release):
    secret = restore(site, release)
    login = secret["username"], secret["password"]
    exclude = site.columns("guests.ssn") if "enforced" in secret else ()
    async with site.session() as run:
        await site.reconcile({login[0]}, exclude=exclude)
        assert await run("SELECT id FROM hotels") == [(1,)]
    assert site.login == login
    assert await site.can(f"SELECT ssn FROM {site.main}.guests") == (not exclude)

    await site.reconcile({login[0]}, rotate_token="1")
    assert site.login[0] == f"{secret['group']}_b"
    assert await site.can_read()
