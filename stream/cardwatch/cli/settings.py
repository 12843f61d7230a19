"""`cardwatch settings`: the settings in effect."""

import json

from cardwatch.cli.kafka_options import Brokers, Name
from cardwatch.cli.options import Config


def settings(config: Config = None, brokers: Brokers = None, name: Name = None) -> None:
    """Check the settings and print them as TOML, with secrets hidden.

    \b
    Examples:
      cardwatch settings
      CARDWATCH_WINDOW=128 cardwatch settings --config cardwatch.toml
    """
    from pydantic import SecretStr

    from cardwatch.config import gather, validate

    gathered = gather(config, brokers=brokers, name=name)
    effective = validate(gathered)
    for setting, value in sorted(effective.model_dump(mode="json").items()):
        source = f"  # from {gathered[setting].source}" if setting in gathered else ""
        if value is None:
            print(f"# {setting} is not set")
        elif isinstance(getattr(effective, setting), SecretStr):
            print(f"# {setting} is set and hidden{source}")
        else:
            print(f"{setting} = {_toml(value)}{source}")


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)
