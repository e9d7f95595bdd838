"""Fixtures for tests on real pods. `make test-cluster` installs the operator and runs them."""

import pytest

from tests.support.cluster import new_namespace
from tests.support.cluster_database import NodePostgres
from tests.support.cluster_serving import start_serving
from tests.support.cluster_traffic import steady_traffic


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


@pytest.fixture(scope="module")
def shared_database(node_postgres):
    return node_postgres.new_database()


@pytest.fixture(scope="module")
def shared(shared_database):
    """A namespace that serves the Tool `steady`, for all of a module's tests."""
    with new_namespace() as created:
        yield start_serving(created, shared_database)


@pytest.fixture
def busy(shared):
    """The same under steady traffic. A failed call fails the test."""
    with steady_traffic(shared.url(), "steady"):
        yield shared
