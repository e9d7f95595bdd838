"""Fixtures for tests on real pods. `make test-cluster` installs the operator and runs them."""

import pytest

from tests.support.cluster import new_namespace
from tests.support.cluster_database import NodePostgres


@pytest.fixture
def namespace():
    with new_namespace() as created:
        yield created


@pytest.fixture(scope="session")
def node_postgres():
    with NodePostgres() as server:
        yield server


@pytest.fixture
def database(node_postgres):
    return node_postgres.new_database()
