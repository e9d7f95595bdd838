"""What `diff` says of a change to row filters."""

import pytest

from tests.support.rendering import database

OWN = {"table": "rental", "column": "customer_id", "claim": "customer"}
STORE = {"table": "rental", "column": "store_id", "claim": "store"}


def source(*filters, shared=()):
    rows = {"rows": {"filters": list(filters), "shared": list(shared)}} if filters else {}
    return [database(credentials={"managed": {"adminSecretRef": {"name": "admin"}, **rows}})]


@pytest.mark.parametrize(
    ("old", "new", "severities", "sentence"),
    [
        (source(OWN), source(), {"widening"}, "callers see all rows"),
        (source(), source(OWN), {"breaking"}, "callers see only their own rows"),
        (source(OWN, STORE), source(OWN), {"widening"}, "loses the filter store_id = claim store"),
        (source(OWN), source(OWN, STORE), {"breaking"}, "gains the filter store_id = claim store"),
        (source(OWN), source(STORE), {"breaking", "widening"}, "loses the filter customer_id"),
        (source(OWN), source(OWN, shared=["film"]), {"widening"}, "may now read all rows of public.film"),
        (source(OWN, shared=["film"]), source(OWN), {"breaking"}, "public.film is now withheld"),
        (source(OWN), source(OWN, {"table": "payment", "through": "rental_id"}), {"widening"}, "own rows"),
        (source(OWN), source(OWN | {"table": "public.rental"}), set(), ""),
    ],
)
def test_whatever_shows_more_rows_is_widening(changes, old, new, severities, sentence):
    found = changes(old, new)
    assert {each["severity"] for each in found} == severities
    assert sentence in str(found)
