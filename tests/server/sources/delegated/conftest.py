import pytest

from tests.support.stores import valkey_server


@pytest.fixture(scope="session")
def valkey():
    with valkey_server() as address:
        yield address
