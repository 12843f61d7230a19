"""The settings that say where Kafka is, how to sign in, and which topics to use."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, SecretStr, field_validator, model_validator

Role = Literal["transactions", "labels", "profiles", "controls", "alerts", "rejects"]
ROLES: tuple[Role, ...] = ("transactions", "labels", "profiles", "controls", "alerts", "rejects")

_ADDRESS = re.compile(r"(?:[\w.-]+|\[[0-9a-fA-F:.]+\]):([0-9]{1,5})")


def _check_topic_name(name: str) -> str:
    if not re.fullmatch(r"[a-zA-Z0-9._-]{1,200}", name) or not name.strip("."):
        raise ValueError("use up to 200 ASCII letters, digits, dots, dashes and underscores")
    return name


TopicName = Annotated[str, AfterValidator(_check_topic_name)]


class KafkaSettings(BaseModel):
    brokers: str = Field("127.0.0.1:9092", description="HOST:PORT of one or more brokers, with commas.")
    name: TopicName = Field(
        "cardwatch", description="The prefix of this deployment's topics, groups and transactional ids."
    )
    transactions_topic: TopicName | None = Field(None, description="In place of NAME.transactions.")
    labels_topic: TopicName | None = Field(None, description="In place of NAME.labels.")
    profiles_topic: TopicName | None = Field(None, description="In place of NAME.profiles.")
    controls_topic: TopicName | None = Field(None, description="In place of NAME.controls.")
    alerts_topic: TopicName | None = Field(None, description="In place of NAME.alerts.")
    rejects_topic: TopicName | None = Field(None, description="In place of NAME.rejects.")
    create_topics: bool = Field(True, description="Whether missing topics are created.")
    partitions: int = Field(4, ge=1, le=10_000, description="Partitions of a new transactions topic.")
    connect_timeout_seconds: float = Field(
        8, ge=0.1, le=600, description="How long a broker may take to answer at start-up."
    )
    delivery_timeout_seconds: float = Field(
        30, ge=1, le=3600, description="How long `produce` and `control` wait for a confirmation."
    )
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = Field(
        "PLAINTEXT", description="As the brokers' listener has it. SSL means TLS, always verified."
    )
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = Field(
        "PLAIN", description="How the user name and password are proved."
    )
    sasl_username: str | None = Field(None, description="The SASL user.")
    sasl_password: SecretStr | None = Field(None, description="The SASL user's password.")
    ssl_cafile: Path | None = Field(
        None, description="PEM certificates that vouch for the brokers, in place of the system's."
    )
    ssl_certfile: Path | None = Field(None, description="This client's PEM certificate, for mutual TLS.")
    ssl_keyfile: Path | None = Field(None, description="Its PEM key, unless ssl_certfile holds that too.")
    ssl_password: SecretStr | None = Field(None, description="The password of an encrypted key.")

    @property
    def addresses(self) -> list[str]:
        return self.brokers.split(",")

    def topic(self, role: Role) -> str:
        return getattr(self, f"{role}_topic") or f"{self.name}.{role}"

    @field_validator("brokers", mode="before")
    @classmethod
    def _join_addresses(cls, value: object) -> str:
        listed = value if isinstance(value, list) else str(value).split(",")
        addresses = [str(address).strip() for address in listed]
        matches = [_ADDRESS.fullmatch(address) for address in addresses]
        if not matches or not all(match and 0 < int(match[1]) < 2**16 for match in matches):
            raise ValueError("write HOST:PORT, such as 127.0.0.1:9092, with commas between several")
        return ",".join(addresses)

    @field_validator("security_protocol", "sasl_mechanism", mode="before")
    @classmethod
    def _ignore_case(cls, value: object) -> str:
        return str(value).upper()

    @model_validator(mode="after")
    def _check_security(self) -> Self:
        """Credentials that the protocol would ignore mean that the user expects a safety they don't have."""
        protocol = self.security_protocol
        if "SASL" in protocol and not (self.sasl_username and self.sasl_password):
            raise ValueError(f"security_protocol {protocol} needs both sasl_username and sasl_password")
        if "SASL" not in protocol and (self.sasl_username or self.sasl_password):
            raise ValueError(
                "sasl_username and sasl_password need security_protocol SASL_SSL or SASL_PLAINTEXT"
            )
        if "SSL" not in protocol and (self.ssl_cafile or self.ssl_certfile):
            raise ValueError("ssl_cafile and ssl_certfile need security_protocol SSL or SASL_SSL")
        if (self.ssl_keyfile or self.ssl_password) and not self.ssl_certfile:
            raise ValueError("ssl_keyfile and ssl_password need ssl_certfile")
        return self

    @model_validator(mode="after")
    def _check_topics_differ(self) -> Self:
        roles: dict[str, Role] = {}
        for role in ROLES:
            if (other := roles.setdefault(self.topic(role), role)) != role:
                raise ValueError(f"{other}_topic and {role}_topic are the same topic: give each its own")
        return self
