"""A real broker with TLS, mutual TLS, SASL and ACLs, and the certificates for it."""

import secrets
import subprocess
import time
import uuid

from kafka.admin import (
    ACL,
    ACLFilter,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
    UserScramCredentialUpsertion,
)

from cardwatch.agents.settings import KafkaSettings
from cardwatch.agents.topics import admin_client
from devtools.broker import Broker
from devtools.programs import require

PASSWORD = f"pw-{secrets.token_hex(8)}"
KEY_PASSWORD = f"key-{secrets.token_hex(8)}"
TRUSTED_USER = "trusted"  # needs no ACLs
LISTENERS = {"TLS": "SSL", "MUTUAL": "SSL", "SASLTLS": "SASL_SSL", "SASL": "SASL_PLAINTEXT"}
MODES = ("tls", "mutual", "plain", "scram-256", "scram-512", "scram-without-tls")


class SecuredBroker(Broker):
    def __init__(self, folder):
        self.certificates = folder
        _make_certificates(folder)
        jaas = {
            "plain": f'plain.PlainLoginModule required user_{TRUSTED_USER}="{PASSWORD}";',
            "scram-sha-256": "scram.ScramLoginModule required;",
            "scram-sha-512": "scram.ScramLoginModule required;",
        }
        properties = {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": f"User:ANONYMOUS;User:{TRUSTED_USER};User:CN=client",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": folder / "broker.both",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": folder / "ca.pem",
            "listener.name.mutual.ssl.client.auth": "required",
            "listener.name.sasltls.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
            "listener.name.sasl.sasl.enabled.mechanisms": "SCRAM-SHA-512",
        }
        for listener in ("sasltls", "sasl"):
            for mechanism, module in jaas.items():
                name = f"listener.name.{listener}.{mechanism}.sasl.jaas.config"
                properties[name] = f"org.apache.kafka.common.security.{module}"
        super().__init__(properties, listeners=LISTENERS)

    def __enter__(self):
        super().__enter__()
        self.add_user(TRUSTED_USER)
        return self

    def admin(self):
        return admin_client(KafkaSettings(brokers=self.address))

    def settings(self, mode, **changes):
        """Right settings for one of `MODES` under a new name, but for the changes."""
        tls = {"security_protocol": "SSL", "ssl_cafile": self.certificates / "ca.pem"}
        user = {"sasl_username": TRUSTED_USER, "sasl_password": PASSWORD}
        sasl = tls | user | {"security_protocol": "SASL_SSL", "brokers": self.address_of("SASLTLS")}
        client = {
            "ssl_certfile": self.certificates / "client.pem",
            "ssl_keyfile": self.certificates / "client.locked",
            "ssl_password": KEY_PASSWORD,
        }
        clear = {"security_protocol": "SASL_PLAINTEXT", "brokers": self.address_of("SASL")}
        values = {
            "tls": tls | {"brokers": self.address_of("TLS")},
            "mutual": tls | client | {"brokers": self.address_of("MUTUAL")},
            "plain": sasl,
            "scram-256": sasl | {"sasl_mechanism": "SCRAM-SHA-256"},
            "scram-512": sasl | {"sasl_mechanism": "SCRAM-SHA-512"},
            "scram-without-tls": user | clear | {"sasl_mechanism": "SCRAM-SHA-512"},
        }[mode]
        return KafkaSettings(**({"name": f"test-{uuid.uuid4().hex[:8]}"} | values | changes))

    def add_user(self, user):
        with self.admin() as admin:
            for mechanism in ("SCRAM-SHA-256", "SCRAM-SHA-512"):
                admin.alter_user_scram_credentials([UserScramCredentialUpsertion(user, mechanism, PASSWORD)])
            _wait(lambda: len(admin.describe_user_scram_credentials([user])[user]["credential_infos"]) == 2)

    def new_user(self, user=None, **changes):
        """Settings for a new SCRAM user who may do nothing yet."""
        user = user or f"user-{uuid.uuid4().hex[:8]}"
        self.add_user(user)
        return self.settings("scram-512", sasl_username=user, **changes)

    def allow(self, user, kind, name, *operations, prefixed=False):
        pattern = ACLResourcePatternType["PREFIXED" if prefixed else "LITERAL"]
        resource = ResourcePattern(ResourceType[kind], name, pattern)
        with self.admin() as admin:
            for operation in operations:
                rule = (f"User:{user}", "*", ACLOperation[operation], ACLPermissionType.ALLOW, resource)
                assert not admin.create_acls([ACL(*rule)])["failed"]
                _wait(lambda rule=rule: admin.describe_acls(ACLFilter(*rule))[0])


def _wait(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def _make_certificates(folder):
    def openssl(*arguments):
        subprocess.run([require("openssl"), *arguments], cwd=folder, check=True, capture_output=True)

    def certificate(name, *options):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
        openssl("req", "-x509", *key, "-subj", f"/CN={name}", "-days", "2", "-out", f"{name}.pem", *options)

    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    certificate("ca", "-addext", "keyUsage=keyCertSign")
    certificate("stranger", "-addext", "keyUsage=keyCertSign,digitalSignature")
    certificate("broker", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    certificate("client", *signed)
    openssl(
        "pkey", "-in", "client.key", "-aes256", "-passout", f"pass:{KEY_PASSWORD}", "-out", "client.locked"
    )
    both = (folder / "broker.key").read_text() + (folder / "broker.pem").read_text()
    (folder / "broker.both").write_text(both)
