"""The engine for Python programs: one transaction at a time, or a list at once."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from cardwatch.config import load_settings
from cardwatch.engine import features
from cardwatch.engine.local import Engine
from cardwatch.engine.model import Model
from cardwatch.engine.sheet import Sheet
from cardwatch.errors import CardwatchError
from cardwatch.files.atomic import replacing
from cardwatch.records.alert import Alert, Grade, grade_of
from cardwatch.records.intake import Intake


class Score(NamedTuple):
    """A transaction's result. A duplicate has degree 0 and no alert."""

    degree: float
    grade: Grade | None
    # Its own alert, if any, and then alerts about groups of cards that it completed.
    alerts: list[Alert]


class Monitor:
    """Scores transactions in the order given, and learns from each.

    `settings` are those of the configuration file, and take precedence over it and over `CARDWATCH_*`
    variables. `model` is a file from `save_model`; with it the learner is off. A bad record raises
    `CardwatchError` and changes nothing. A monitor is for one thread at a time.
    """

    def __init__(
        self, config: str | Path | None = None, model: str | Path | None = None, **settings: Any
    ) -> None:
        loaded = load_settings(Path(config) if config else None, **settings)
        self._intake = Intake(loaded)
        self._engine = Engine(loaded, Model.from_bytes(Path(model).read_bytes()) if model else None)
        self._given = 0

    def score(self, transaction: Mapping[str, Any]) -> Score:
        sheet = self._engine.fill(self._intake.one(transaction))
        degree = float(sheet.outcomes[0]["degree"])
        return Score(degree, grade_of(degree), sheet.alerts)

    def score_many(self, transactions: Iterable[Mapping[str, Any]]) -> list[Score]:
        """The same degrees as `score` gives, several times faster. Alerts about groups go to the last."""
        payloads = [_ENCODER.encode(transaction) for transaction in transactions]
        decoded = self._intake.decode(
            payloads, "list", range(self._given, self._given + len(payloads)), "transactions"
        )
        for reject in decoded.rejects:
            raise CardwatchError(f"transaction {reject.position - self._given}: {reject.detail}")
        self._given += len(payloads)
        return _scores(self._engine.fill(decoded.events))

    def add_label(self, label: Mapping[str, Any]) -> list[Alert]:
        """Take a verdict on a transaction. Returns any alerts about groups of cards that it completes."""
        return self._engine.fill(self._intake.one(label, "labels")).alerts

    def add_profiles(self, profiles: Iterable[Mapping[str, Any]]) -> None:
        self._engine.add_profiles([self._intake.one_profile(profile) for profile in profiles])

    def save_model(self, path: str | Path) -> None:
        with replacing(Path(path)) as file:
            file.write(self._engine.model.to_bytes())


def _plain(value: Any) -> Any:
    """Numpy's numbers, and mappings that are not dicts."""
    if isinstance(value, Mapping):
        return dict(value)
    return value.item() if isinstance(value, np.generic) else str(value)


_ENCODER = msgspec.json.Encoder(enc_hook=_plain)


def _scores(sheet: Sheet) -> list[Score]:
    scores = [Score(degree, grade_of(degree), []) for degree in sheet.outcomes["degree"].tolist()]
    rows = np.flatnonzero(sheet.outcomes["flags"] & features.ALERT).tolist()
    for number, alert in enumerate(sheet.alerts):
        scores[rows[number] if number < len(rows) else -1].alerts.append(alert)
    return scores
