"""One set of security options for every Kafka client, and failures that name their cause."""

import asyncio
import logging
import os
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from aiokafka import errors
from aiokafka.conn import create_conn, get_ip_port_afi
from aiokafka.protocol.metadata import MetadataRequest

from cardwatch.agents.settings import KafkaSettings
from cardwatch.errors import CardwatchError


def client_options(settings: KafkaSettings) -> dict[str, Any]:
    """Keyword arguments for any client of aiokafka or kafka-python. They hold the password."""
    return {"bootstrap_servers": settings.addresses, "client_id": settings.name, **_security(settings)}


def faust_options(settings: KafkaSettings) -> dict[str, Any]:
    """The same, as keyword arguments for `faust.App`."""
    from faust.auth import SASLCredentials, SSLCredentials

    security = _security(settings)
    credentials: object = None
    if "SASL" in settings.security_protocol:
        credentials = SASLCredentials(
            username=security["sasl_plain_username"],
            password=security["sasl_plain_password"],
            mechanism=security["sasl_mechanism"],
            ssl_context=security["ssl_context"],
        )
    elif security["ssl_context"]:
        credentials = SSLCredentials(security["ssl_context"])
    return {
        "broker": [f"kafka://{address}" for address in settings.addresses],
        "broker_client_id": settings.name,
        "broker_credentials": credentials,
    }


async def check_connection(settings: KafkaSettings) -> None:
    """Sign in to the cluster, or raise a `CardwatchError` that says why not.

    Left to themselves, the clients retry for a long time and then report only a failed bootstrap.
    """
    advertised = await _ask_any(settings, settings.addresses, "Can't connect to Kafka")
    if not set(advertised) & set(settings.addresses):
        failure = "Kafka answered, but not at the addresses in its advertised.listeners"
        await _ask_any(settings, advertised, failure)


def explain(error: BaseException) -> CardwatchError | None:
    """The user's version of a Kafka client's error, if it is a missing permission."""
    resource = _REFUSED_RESOURCES.get(getattr(error, "errno", None))
    if resource is None or isinstance(error, OSError):
        return None
    return CardwatchError(
        f"Kafka refused access: this user lacks a permission on {resource} ({error}). "
        "`cardwatch topics` lists the ACLs needed."
    )


@contextmanager
def explained() -> Iterator[None]:
    """Turn the errors of either Kafka library into `CardwatchError`."""
    try:
        yield
    except Exception as error:
        if type(error).__module__ not in ("aiokafka.errors", "kafka.errors"):
            raise
        raise explain(error) or CardwatchError(f"Kafka failed: {error}") from None


@contextmanager
def blocking_loop() -> Iterator[asyncio.Runner]:
    """An event loop for a command that calls aiokafka now and then, and reports failures itself."""
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    with asyncio.Runner() as loop:
        # After a failure, the deliveries behind it fail too, and nobody is left to await them.
        loop.get_loop().set_exception_handler(lambda *_: None)
        yield loop


# By the protocol's error codes, which both libraries keep in `errno`.
_REFUSED_RESOURCES: dict[int | None, str] = {
    errors.TopicAuthorizationFailedError.errno: "a topic",
    errors.GroupAuthorizationFailedError.errno: "a consumer group",
    errors.ClusterAuthorizationFailedError.errno: "the cluster",
    errors.TransactionalIdAuthorizationFailed.errno: "a transactional id",
}


def _security(settings: KafkaSettings) -> dict[str, Any]:
    # At DEBUG, both libraries log passwords and whole records.
    for library in ("aiokafka", "kafka"):
        logger = logging.getLogger(library)
        logger.setLevel(max(logger.getEffectiveLevel(), logging.INFO))
    options: dict[str, Any] = {
        "security_protocol": settings.security_protocol,
        "ssl_context": _tls_context(settings) if "SSL" in settings.security_protocol else None,
    }
    if settings.sasl_password:
        options["sasl_mechanism"] = settings.sasl_mechanism
        options["sasl_plain_username"] = settings.sasl_username
        options["sasl_plain_password"] = settings.sasl_password.get_secret_value()
    return options


def _tls_context(settings: KafkaSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.ssl_cafile)
    except OSError as error:
        raise CardwatchError(
            f"Can't read PEM certificates from ssl_cafile {settings.ssl_cafile}: {error.strerror}."
        ) from None
    if settings.ssl_certfile:
        # With no password at all, OpenSSL would prompt for one.
        password = settings.ssl_password.get_secret_value() if settings.ssl_password else ""
        try:
            context.load_cert_chain(settings.ssl_certfile, settings.ssl_keyfile, password)
        except OSError as error:
            raise CardwatchError(
                f"Can't load the client certificate {settings.ssl_certfile} and its key: {error.strerror}. "
                "Check that ssl_certfile and ssl_keyfile are a matching PEM pair, and ssl_password."
            ) from None
    return context


async def _ask_any(settings: KafkaSettings, addresses: list[str], failure: str) -> list[str]:
    """The cluster's brokers, from whichever address answers first."""
    security = _security(settings)
    attempts = [asyncio.create_task(_ask(address, settings, security)) for address in addresses]
    causes = []
    try:
        for attempt in asyncio.as_completed(attempts):
            try:
                return await attempt
            except CardwatchError as error:
                causes.append(str(error))
    finally:
        for task in attempts:
            task.cancel()
        await asyncio.gather(*attempts, return_exceptions=True)
    raise CardwatchError(f"{failure}. {' '.join(causes)}")


async def _ask(address: str, settings: KafkaSettings, security: dict[str, Any]) -> list[str]:
    host, port, _ = get_ip_port_afi(address)
    try:
        async with asyncio.timeout(settings.connect_timeout_seconds):
            connection = await create_conn(host, port, client_id=settings.name, **security)
            try:
                metadata = await connection.send(MetadataRequest([]))
            finally:
                connection.close()
    except (OSError, errors.KafkaError) as error:
        raise CardwatchError(f"{address}: {_cause(error, settings)}.") from None
    return [f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for _, host, port, *_ in metadata.brokers]


def _cause(error: BaseException, settings: KafkaSettings) -> str:
    protocol = f"check that security_protocol ({settings.security_protocol}) matches the listener"
    match error:
        case errors.SaslAuthenticationFailed():
            return (
                f"authentication failed: wrong user name or password for {settings.sasl_username!r} "
                f"with {settings.sasl_mechanism}"
            )
        case errors.UnsupportedSaslMechanismError():
            return f"the broker doesn't offer sasl_mechanism {settings.sasl_mechanism}"
        case errors.IllegalSaslStateError():
            return f"the listener doesn't use SASL: {protocol}"
        case ssl.SSLCertVerificationError():
            return (
                f"its TLS certificate failed verification ({error.verify_message.rstrip('.')}). "
                "Set ssl_cafile to its issuer, and use a host name that it covers"
            )
        case socket.gaierror():
            return "unreachable: the host name is unknown"
        case TimeoutError():
            return (
                f"unreachable: no answer in {settings.connect_timeout_seconds:g} s. Is it up? Also {protocol}"
            )
        case OSError(errno=int(code)) if not isinstance(error, ssl.SSLError | ConnectionResetError):
            return f"unreachable: {os.strerror(code).lower()}. Check that a broker runs there"
    if "SSL" in settings.security_protocol:
        return (
            f"the broker hung up. It may want a TLS client certificate that it trusts (ssl_certfile), "
            f"or SASL authentication: {protocol}"
        )
    return f"the broker hung up. It may want TLS or SASL authentication: {protocol}"
