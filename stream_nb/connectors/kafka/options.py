"""The options for Kafka, and client properties: their sources, their checks and their secrets."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from stream_nb.errors import SettingsError

# Kafka's own stand-ins for a timestamp.
EARLIEST, LATEST = -2, -1

_ENVIRONMENT = "STREAM_NB_KAFKA_"
CLIENT_VARIABLE = f"{_ENVIRONMENT}CLIENT"

_SECRET = re.compile(
    r"pass(word|phrase)|secret|jaas|user\.info|key\.pem|keystore\.key|oauthbearer\.config|token$",
    re.IGNORECASE,
)
_LINE = re.compile(r"\s*([\w.-]+)\s*[=:]\s*(.*)")
_JAAS_OPTION = re.compile(r"""\b(\w+)\s*=\s*(["'])((?:\\.|(?!\2)[^\\])*)\2""")
_FROM_JAAS = {
    "username": "sasl.username",
    "password": "sasl.password",
    "clientId": "sasl.oauthbearer.client.id",
    "clientSecret": "sasl.oauthbearer.client.secret",
    "scope": "sasl.oauthbearer.scope",
}
_SYNONYMS = {
    "sasl.mechanisms": "sasl.mechanism",
    "compression.codec": "compression.type",
    "ssl.truststore.location": "ssl.ca.location",
    "ssl.keystore.location": "ssl.certificate.location",
    "schema.registry.basic.auth.user.info": "basic.auth.user.info",
}
# Ignored, because a file that other clients use as well may hold them.
_UNUSED = {
    "bootstrap.servers",
    "basic.auth.credentials.source",
    "sasl.client.callback.handler.class",
    "sasl.login.callback.handler.class",
}
_PEM_ONLY = ("ssl.truststore.type", "ssl.keystore.type")
_FILES = ("ssl.ca.location", "ssl.certificate.location", "ssl.key.location")
_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_WITH_PASSWORD = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
# Counting each message once depends on these values.
_FIXED = {
    "acks": ("all", "-1"),
    "enable.idempotence": ("true",),
    "enable.auto.commit": ("false",),
    "isolation.level": ("read_committed",),
    "allow.auto.create.topics": ("false",),
    "group.protocol": ("classic",),
    "partition.assignment.strategy": (),
    "enable.partition.eof": (),
}
_BY_OPTION = {"group.id": "--group", "transactional.id": "--group", "auto.offset.reset": "--start"}


@dataclass(frozen=True)
class KafkaOptions:
    """How a run uses Kafka."""

    properties: Mapping[str, str] = field(default_factory=dict, repr=False)  # may hold secrets
    start: int = EARLIEST  # where a topic that has no stored offsets begins, in milliseconds
    end: int = LATEST  # where a bounded read ends
    unwrap: tuple[str, ...] = ()  # the path of the record in an envelope
    label_from: str | None = None  # "key" or "header:NAME"
    accept_gap: bool = False
    confirms_idle: bool = False  # whether the brokers are asked before each `SourceEvent.IDLE`
    group: str | None = None  # the consumer group that is told the offsets
    is_member: bool = False  # whether this process shares the partitions with others of the group
    take_over: bool = False  # whether a learner may replace another model in its group
    # With a default group: the names of the groups that share a source, and the topics written.
    related_groups: re.Pattern[str] | None = None
    outputs: tuple[str, ...] = ()

    @property
    def for_labels(self) -> "KafkaOptions":
        """The options for a topic of late labels, whose messages are plain records."""
        return KafkaOptions(
            self.properties, self.start, self.end, accept_gap=self.accept_gap, confirms_idle=True
        )


def read_properties(file: str | None, pairs: Iterable[str]) -> dict[str, str]:
    """Properties from a file, then the environment, then NAME=VALUE pairs. The later wins."""
    properties: dict[str, str] = {}
    for layer in (_in_file(file) if file else {}, _in_environment(), _in_pairs(pairs)):
        for name, _, value in _JAAS_OPTION.findall(layer.pop("sasl.jaas.config", "")):
            if name in _FROM_JAAS:
                properties[_FROM_JAAS[name]] = _unescaped(value)
            elif name.startswith("aws"):  # to ignore it would log in as someone else
                raise SettingsError(
                    f"{name} in sasl.jaas.config is not read. Choose the role or the profile with "
                    "AWS_PROFILE, and leave that out."
                )
        properties |= {_SYNONYMS.get(name, name): value for name, value in layer.items()}
    _check_guarantees(properties)
    _check_security(properties)
    _check_files(properties)
    dropped = {*_UNUSED, *_FIXED, *_PEM_ONLY}
    return {name: value for name, value in properties.items() if name not in dropped}


def for_client(properties: Mapping[str, str]) -> dict[str, str]:
    """The properties without those of the Schema Registry."""
    others = ("schema.registry.", "basic.auth.")
    return {name: value for name, value in properties.items() if not name.startswith(others)}


def without_secrets(text: object, properties: Mapping[str, str]) -> str:
    """A library's message, made safe to show."""
    shown = str(text)
    for name, value in properties.items():
        if value and _SECRET.search(name):
            shown = shown.replace(value, "***")
    return shown.rstrip(". ")


def _in_file(file: str) -> dict[str, str]:
    try:
        text = Path(file).expanduser().read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SettingsError(f"Cannot read --kafka-config {file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SettingsError(f"--kafka-config {file} is not UTF-8 text.") from None
    properties, pending = {}, ""
    for number, line in enumerate([*text.split("\n"), ""], 1):
        whole, pending = pending + line.strip(), ""
        if not whole or whole.startswith(("#", "!")):
            continue
        if (len(whole) - len(whole.rstrip("\\"))) % 2:
            pending = whole[:-1]
        elif match := _LINE.fullmatch(whole):
            properties[match[1]] = _unescaped(match[2])
        else:
            raise SettingsError(f"Line {number} of {file} is not NAME=VALUE.")
    return properties


def _unescaped(text: str) -> str:
    return re.sub(r"""\\([\\=:#! "'])""", r"\1", text)


def _in_environment() -> dict[str, str]:
    return {
        name.removeprefix(_ENVIRONMENT).lower().replace("_", "."): value
        for name, value in os.environ.items()
        if name.startswith(_ENVIRONMENT) and name != CLIENT_VARIABLE and value
    }


def _in_pairs(pairs: Iterable[str]) -> dict[str, str]:
    properties = {}
    for pair in pairs:
        if not (match := _LINE.fullmatch(pair)):
            raise SettingsError("A Kafka property is written as NAME=VALUE, as in linger.ms=5.")
        if _SECRET.search(match[1]):
            raise SettingsError(
                f"{match[1]} is a secret, and others can read a command line or a config. Put it "
                f"in the variable {_variable(match[1])}, or in the file of --kafka-config."
            )
        properties[match[1]] = match[2]
    return properties


def _variable(name: str) -> str:
    return _ENVIRONMENT + name.upper().replace(".", "_")


def _check_guarantees(properties: Mapping[str, str]) -> None:
    for name, value in properties.items():
        if name in _BY_OPTION:
            raise SettingsError(f"Leave out the Kafka property {name}. Use {_BY_OPTION[name]}.")
        if name in _FIXED and value.lower() not in _FIXED[name]:
            raise SettingsError(
                f"Leave out the Kafka property {name}: counting each message once rests on it."
            )


def _check_security(properties: dict[str, str]) -> None:
    for name in {"security.protocol", "sasl.mechanism"} & properties.keys():
        properties[name] = properties[name].upper()
    protocol = properties.get("security.protocol", "PLAINTEXT")
    if protocol not in _PROTOCOLS:
        raise SettingsError(f"security.protocol takes one of {', '.join(_PROTOCOLS)}.")
    for kind in ("ssl", "sasl"):
        unused = [name for name in properties if name.startswith(f"{kind}.")]
        if unused and kind.upper() not in protocol:
            raise SettingsError(
                f"{unused[0]} has no effect with security.protocol={protocol}. Set that to "
                f"{' or '.join(each for each in _PROTOCOLS if kind.upper() in each)}."
            )
    if "SASL" in protocol:
        _check_login(properties)


def _check_login(properties: dict[str, str]) -> None:
    mechanism, needed = properties.setdefault("sasl.mechanism", "PLAIN"), list[str]()
    if mechanism in _WITH_PASSWORD:
        needed = ["sasl.password", "sasl.username"]
    elif mechanism == "OAUTHBEARER" and "enable.sasl.oauthbearer.unsecure.jwt" not in properties:
        properties.setdefault("sasl.oauthbearer.method", "oidc")
        if "sasl.oauthbearer.metadata.authentication.type" not in properties:
            needed = ["sasl.oauthbearer.token.endpoint.url"]
    elif mechanism == "AWS_MSK_IAM" and properties["security.protocol"] != "SASL_SSL":
        raise SettingsError("AWS_MSK_IAM needs security.protocol=SASL_SSL.")
    for name in needed:
        if name not in properties:
            raise SettingsError(f"{mechanism} needs {name}. Set the variable {_variable(name)}.")


def _check_files(properties: dict[str, str]) -> None:
    if any(properties.get(name, "PEM").upper() != "PEM" for name in _PEM_ONLY):
        raise SettingsError("Certificates and keys must be PEM files. Export them from the store.")
    if "ssl.certificate.location" in properties:
        properties.setdefault("ssl.key.location", properties["ssl.certificate.location"])
    for name in _FILES:
        if name in properties and not Path(properties[name]).exists():
            raise SettingsError(f"There is no file {properties[name]}. Check {name}.")
