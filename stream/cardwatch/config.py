"""All settings in one flat namespace: flags, then `CARDWATCH_*` variables, then the TOML file."""

import json
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_origin

from pydantic import ConfigDict, ValidationError

from cardwatch.agents.settings import KafkaSettings
from cardwatch.agents.worker_settings import WorkerSettings
from cardwatch.engine.settings import EngineSettings
from cardwatch.errors import CardwatchError
from cardwatch.metrics.settings import MetricsSettings
from cardwatch.records.settings import InputSettings

PREFIX = "CARDWATCH_"

# Kubernetes sets such variables in every pod beside a service whose name starts with "cardwatch".
_SERVICE_LINK = re.compile(r".*_SERVICE_(HOST|PORT.*)=.*|.*_PORT_\d+_(TCP|UDP).*|.*_PORT=(tcp|udp)://.*")


class Settings(
    WorkerSettings,
    EngineSettings,
    InputSettings,
    KafkaSettings,
    MetricsSettings,
):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True, allow_inf_nan=False)


@dataclass(frozen=True)
class Given:
    """A value as the user gave it, and where."""

    value: Any
    source: str


def load_settings(path: Path | None = None, **flags: Any) -> Settings:
    """Read the settings. A flag that is None was not given."""
    return validate(gather(path, **flags))


def gather(path: Path | None = None, **flags: Any) -> dict[str, Given]:
    """The winning value of each setting that was given. Tables are merged key by key."""
    from_flags = {
        name: Given(value, "the command line") for name, value in flags.items() if value is not None
    }
    gathered: dict[str, Given] = {}
    for layer in (_read_file(path) if path else {}, _read_environment(os.environ), from_flags):
        for name, given in layer.items():
            below = gathered.get(name)
            if below and isinstance(below.value, dict) and isinstance(given.value, dict):
                given = Given(below.value | given.value, f"{below.source} and {given.source}")
            gathered[name] = given
    return gathered


def validate(gathered: Mapping[str, Given]) -> Settings:
    try:
        return Settings.model_validate({name: given.value for name, given in gathered.items()})
    except ValidationError as error:
        raise CardwatchError("\n".join(_problem(detail, gathered) for detail in error.errors())) from None


def _read_file(path: Path) -> dict[str, Given]:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise CardwatchError(f"Can't read the settings file {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise CardwatchError(f"{path} is not UTF-8, as TOML must be. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise CardwatchError(
            f'{path} is not valid TOML: {error}. Lines look like window = 64 or name = "cardwatch".'
        ) from None
    return {name: Given(value, str(path)) for name, value in table.items()}


def _read_environment(environment: Mapping[str, str]) -> dict[str, Given]:
    """An empty variable counts as unset."""
    found = {}
    for variable, text in environment.items():
        if text and variable.startswith(PREFIX) and not _SERVICE_LINK.fullmatch(f"{variable}={text}"):
            name = variable.removeprefix(PREFIX).lower()
            found[name] = Given(_parse_table(variable, text) if _is_table(name) else text, variable)
    return found


def _is_table(name: str) -> bool:
    return name in Settings.model_fields and get_origin(Settings.model_fields[name].annotation) is dict


def _parse_table(variable: str, text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise CardwatchError(f'{variable} must be a JSON object, such as {{"key": "value"}}.') from None


def _problem(detail: Mapping[str, Any], gathered: Mapping[str, Given]) -> str:
    """One line for one of pydantic's errors. It never quotes the value, which may be a secret."""
    message = detail["msg"].removeprefix("Value error, ").replace("Input should", "it should").rstrip(".")
    if not detail["loc"]:
        return f"Bad settings: {message}."
    name = detail["loc"][0]
    where = f" (from {gathered[name].source})" if name in gathered else ""
    if name not in Settings.model_fields:
        return f"Unknown setting {name}{where}. {_suggestion(name, gathered[name])}"
    path = ".".join(str(part) for part in detail["loc"] if part != "[key]")
    if len(detail["loc"]) > 1 and detail["loc"][1] in Settings.model_fields:
        return f"Misplaced setting {path}{where}. Move it above the [{name}] line."
    return f"Bad setting {path}{where}: {message}.{_allowed(name)}"


def _suggestion(name: str, given: Given) -> str:
    known = Settings.model_fields
    if isinstance(given.value, dict) and given.value.keys() & known.keys():
        return f"Settings have no sections: remove the [{name}] line."
    name = name.lower().replace("-", "_").replace(".", "_")
    alike = [other for other in known if len(name) > 3 and name in other] or get_close_matches(name, known, 1)
    if given.source.startswith(PREFIX):
        alike = [PREFIX + other.upper() for other in alike]
    return f"Did you mean {' or '.join(alike[:3])}?" if alike else "`cardwatch settings` lists them all."


def _allowed(name: str) -> str:
    field = Settings.model_fields[name]
    bounds = [getattr(rule, side) for side in ("ge", "le") for rule in field.metadata if hasattr(rule, side)]
    if len(bounds) < 2:
        return ""
    default = "" if field.default is None else f"; the default is {field.default}"
    return f" Use {bounds[0]} to {bounds[1]}{default}."
