"""What the kernel leaves to Python, because it needs an event's text: alerts, and notes for the learner."""

from dataclasses import dataclass, field

import numpy as np

from cardwatch.engine import cards, features
from cardwatch.engine.alerts import alert_for
from cardwatch.engine.observations import Notes
from cardwatch.engine.sheet import Sheet
from cardwatch.records.events import DAY, HOUR, SEPARATOR, Text

SHORTEST_BURST = 3
EXPOSURE_SPAN = 60 * DAY
_EVENT_FIELDS = ("time", "merchant", "history", "text_start", "text_size")


@dataclass(slots=True)
class Run:
    """A card's transactions that came in quick succession."""

    time: int
    ids: list[str]
    announced: int = 0

    def members(self) -> list[str]:
        """The ids, when the run is first reported as a burst and each time it has doubled."""
        if len(self.ids) < max(SHORTEST_BURST, 2 * self.announced):
            return []
        self.announced = len(self.ids)
        return self.ids.copy()


@dataclass
class FollowUp:
    runs: dict[str, Run] = field(default_factory=dict)
    regions: dict[int, str] = field(default_factory=dict)
    notes: Notes | None = None

    def handle(self, sheet: Sheet, part: slice, card_rows: np.ndarray, model_version: int) -> None:
        rows = part.start + np.flatnonzero(sheet.outcomes["flags"][part] & features.NOTABLE)
        events, outcomes, blob = sheet.events.rows.take(rows), sheet.outcomes.take(rows), sheet.events.text
        columns = [events[name].tolist() for name in _EVENT_FIELDS]
        columns += [outcomes[name].tolist() for name in ("flags", "run", "region", "card")]
        columns.append(outcomes["first_id"].copy().view(f"S{features.ID_BYTES}").ravel().tolist())
        notes = self.notes or Notes()
        for row, time, merchant, history, start, size, flags, length, region, card, first_id in zip(
            rows.tolist(), *columns, strict=True
        ):
            text = Text._make(blob[start : start + size].decode().split(SEPARATOR))
            run = self._extend_run(text, time, length, first_id) if flags & features.IN_RUN else None
            if flags & features.ALERT:
                sheet.alerts.append(alert_for(sheet, row, text, run.members if run else list, model_version))
            if not flags & features.NOTED:
                continue
            self.notes = notes
            if flags & features.UNNAMED_MERCHANT:
                notes.names[merchant] = text.merchant_id
            if flags & features.TINY:
                notes.probes.append((time, merchant, text.customer_id, history))
            if flags & features.DEPARTURE:
                notes.departures.append((time, self.regions[region], text.customer_id, history))
            if flags & features.REPORTED:
                notes.exposures.append((time, _exposure_of(card_rows[card]), text.customer_id, history))

    def take_notes(self) -> Notes:
        notes, self.notes = self.notes, None
        return notes or Notes()

    def forget_runs(self, clock: int) -> None:
        self.runs = {customer: run for customer, run in self.runs.items() if run.time > clock - HOUR}

    def _extend_run(self, text: Text, time: int, length: int, first_id: bytes) -> Run:
        run = self.runs.get(text.customer_id)
        if length == 2 or run is None:
            first, whole, _ = first_id.partition(SEPARATOR.encode())
            run = self.runs[text.customer_id] = Run(time, [first.decode()] if whole else [])
        run.time = time
        run.ids.append(text.transaction_id)
        return run


def _exposure_of(card: np.void) -> list[int]:
    """The merchants where a reported card was used, up to its latest reported transaction."""
    age = card["report_time"] - card["time"]
    merchants = card["merchant"][(age >= 0) & (age <= EXPOSURE_SPAN) & (card["flags"] & cards.ATTEMPT != 0)]
    return sorted(set(merchants.tolist()) - {0})
