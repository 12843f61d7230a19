import asyncio
import logging
import socket

import pytest
from faust.transport.drivers.aiokafka import credentials_to_aiokafka_auth
from pydantic import ValidationError

from cardwatch.agents.connection import check_connection, client_options, faust_options
from cardwatch.agents.follower import read_topic
from cardwatch.agents.publisher import publishing
from cardwatch.agents.settings import KafkaSettings
from cardwatch.agents.topics import Topic, prepare
from cardwatch.errors import CardwatchError
from devtools.broker import Broker
from tests.support.secured import KEY_PASSWORD, MODES, PASSWORD


def failure(settings):
    with pytest.raises(CardwatchError) as caught:
        asyncio.run(check_connection(settings))
    return str(caught.value)


@pytest.fixture(scope="module")
def closed_port():
    """Bound but not listening: it refuses connections, and nobody else can take it."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


@pytest.mark.parametrize("mode", MODES)
def test_admin_producer_and_consumer_work_and_log_no_secret(secured, mode, caplog):
    caplog.set_level(logging.DEBUG)
    for library in ("aiokafka", "kafka"):
        caplog.set_level(logging.DEBUG, library)
    settings = secured.settings(mode)
    asyncio.run(prepare(settings, [Topic(settings.name)]))
    with publishing(settings, settings.name) as publisher:
        publisher.send([b"key"], [b"value"])
    assert list(read_topic(settings, settings.name, follow=False, notify=print)) == [[b"value"]]
    assert caplog.text
    shown = f"{caplog.text} {settings!r} {settings.model_dump_json()}"
    assert PASSWORD not in shown and KEY_PASSWORD not in shown


@pytest.mark.parametrize("mode", MODES)
def test_faust_gets_the_same_security_as_the_other_clients(secured, mode):
    settings = secured.settings(mode)
    from_faust = credentials_to_aiokafka_auth(faust_options(settings)["broker_credentials"])
    others = client_options(settings)
    context, own_context = from_faust.pop("ssl_context"), others.pop("ssl_context")
    assert from_faust == {name: value for name, value in others.items() if name.startswith(("sec", "sasl"))}
    if own_context:
        assert context.check_hostname and context.get_ca_certs() == own_context.get_ca_certs()


@pytest.mark.parametrize("mode", ["plain", "scram-256", "scram-512"])
def test_a_wrong_password_is_named_but_not_shown(secured, mode):
    message = failure(secured.settings(mode, sasl_password="not-the-one"))
    assert "wrong user name or password" in message and "not-the-one" not in message


def test_a_mechanism_that_the_broker_lacks(secured):
    message = failure(secured.settings("scram-without-tls", sasl_mechanism="SCRAM-SHA-256"))
    assert "doesn't offer sasl_mechanism SCRAM-SHA-256" in message


def test_certificates_are_verified_by_default(secured):
    assert "certificate failed verification" in failure(secured.settings("tls", ssl_cafile=None))
    other_issuer = secured.settings("tls", ssl_cafile=secured.certificates / "stranger.pem")
    assert "certificate failed verification" in failure(other_issuer)


def test_host_names_are_verified(secured):
    by_name = secured.address_of("TLS").replace("127.0.0.1", "localhost")
    assert "Hostname mismatch" in failure(secured.settings("tls", brokers=by_name))


def test_mutual_tls_needs_a_trusted_client_certificate(secured):
    assert "client certificate" in failure(secured.settings("tls", brokers=secured.address_of("MUTUAL")))
    stranger = {
        "ssl_certfile": secured.certificates / "stranger.pem",
        "ssl_keyfile": secured.certificates / "stranger.key",
    }
    assert "client certificate" in failure(secured.settings("mutual", **stranger))


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"ssl_password": "not-the-one"}, "ssl_password"),
        ({"ssl_password": None}, "ssl_password"),
        ({"ssl_keyfile": "missing.key"}, "No such file"),
        ({"ssl_cafile": "missing.pem"}, "ssl_cafile missing.pem"),
        ({"ssl_cafile": __file__}, "PEM certificates"),
    ],
)
def test_unusable_certificate_files(secured, changes, named):
    assert named in failure(secured.settings("mutual", **changes))


@pytest.mark.parametrize(
    ("mode", "listener"),
    [(None, "TLS"), (None, "SASL"), ("tls", "PLAINTEXT"), ("tls", "SASLTLS"), ("plain", "TLS")],
)
def test_the_wrong_protocol_for_a_listener(secured, mode, listener):
    values = {"brokers": secured.address_of(listener), "connect_timeout_seconds": 2}
    assert "security_protocol" in failure(
        secured.settings(mode, **values) if mode else KafkaSettings(**values)
    )


def test_a_refused_connection(closed_port):
    assert f"{closed_port}: unreachable: connection refused" in failure(KafkaSettings(brokers=closed_port))


def test_a_server_that_never_answers():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings = KafkaSettings(brokers=f"127.0.0.1:{silent.getsockname()[1]}", connect_timeout_seconds=0.2)
        assert "no answer in 0.2 s" in failure(settings)


def test_one_live_broker_in_the_list_is_enough(kafka, closed_port):
    settings = kafka.model_copy(update={"brokers": f"{closed_port},{kafka.brokers}"})
    assert asyncio.run(prepare(settings, [Topic(kafka.name)]))[kafka.name].new


@pytest.fixture(scope="module")
def misconfigured(closed_port):
    broker = Broker({"default.replication.factor": 3}, listeners={"OUTSIDE": "PLAINTEXT"})
    broker.properties["advertised.listeners"] = f"PLAINTEXT://{broker.address},OUTSIDE://{closed_port}"
    with broker:
        yield broker


def test_a_broker_that_advertises_an_unreachable_address(misconfigured, closed_port):
    message = failure(KafkaSettings(brokers=misconfigured.address_of("OUTSIDE")))
    assert "advertised.listeners" in message and closed_port in message


def test_replication_follows_the_clusters_default(misconfigured):
    """One broker can't hold the three copies that its default asks for, so its refusal shows the request."""
    with pytest.raises(CardwatchError, match="replication factor of 3"):
        asyncio.run(prepare(KafkaSettings(brokers=misconfigured.address), [Topic("t")]))


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"sasl_username": "a", "sasl_password": "b"}, "need security_protocol SASL_SSL"),
        ({"security_protocol": "sasl_ssl", "sasl_username": "a"}, "needs both"),
        ({"ssl_cafile": "ca.pem"}, "need security_protocol SSL"),
        ({"security_protocol": "SSL", "ssl_keyfile": "key.pem"}, "need ssl_certfile"),
    ],
)
def test_security_settings_are_never_silently_ignored(values, named):
    with pytest.raises(ValidationError, match=named):
        KafkaSettings(**values)
