"""All settings in one flat namespace: flags, then `CARDWATCH_*` variables, then the TOML file."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from cardwatch.agents.settings import KafkaSettings
from cardwatch.engine.settings import EngineSettings
from cardwatch.errors import CardwatchError
from cardwatch.metrics.settings import MetricsSettings


class Settings(
    EngineSettings,
    KafkaSettings,
    MetricsSettings,
    BaseSettings,
):
    model_config = SettingsConfigDict(env_prefix="CARDWATCH_", extra="forbid", hide_input_in_errors=True)


def load_settings(path: Path | None = None, **flags: Any) -> Settings:
    """Read the settings. A flag that is None was not given."""
    from_file = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path else {}
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        return Settings(**(from_file | EnvSettingsSource(Settings)() | given))
    except ValidationError as error:
        raise CardwatchError(str(error)) from None
