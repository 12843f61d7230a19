import uuid

import pytest

from cardwatch.agents.settings import KafkaSettings
from devtools.broker import Broker
from tests.support.secured import SecuredBroker


@pytest.fixture(scope="session")
def broker():
    """One real broker for all tests. A test that kills it must start it again."""
    with Broker() as running:
        yield running


@pytest.fixture
def kafka(broker):
    """Settings for that broker, under a name that no other test uses."""
    return KafkaSettings(brokers=broker.address, name=f"test-{uuid.uuid4().hex[:8]}")


@pytest.fixture(scope="session")
def secured(tmp_path_factory):
    """A second real broker, with TLS, SASL and ACLs."""
    with SecuredBroker(tmp_path_factory.mktemp("certificates")) as running:
        yield running
