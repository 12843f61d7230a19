"""What a run tells the person who started it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from cardwatch.files.reader import Reading
from cardwatch.records.alert import GRADES
from cardwatch.records.rejects import Reject

_POSITIONS_SHOWN = 8
_COUNTS = {
    "counted": "already counted from an earlier file or run, and skipped",
    "duplicate": "duplicate ids, skipped",
    "late": "late, and scored at their own time",
    "unconverted": "unconverted: their currency has no rate",
    "suppressed": "alerts suppressed",
    "labels": "labels applied",
    "waiting": "labels dated after the last transaction, not applied yet",
    "profiles": "profiles",
    "drifts": "drifts so far: times when most cards' spending moved together",
    "doubted": "fraud reports not used: too many to be right, so check that is_fraud is not inverted",
}


@dataclass
class Summary:
    scored: int = 0
    grades: Counter[str] = field(default_factory=Counter)
    counts: Counter[str] = field(default_factory=Counter)
    readings: list[Reading] = field(default_factory=list)

    def lines(self, seconds: float) -> Iterator[str]:
        rejected = sum(len(reading.rejects) for reading in self.readings)
        grades = ", ".join(f"{self.grades[grade]:,} {grade}" for grade in GRADES)
        yield f"Scored {self.scored:,} transactions in {seconds:.1f} s; rejected {rejected:,} rows."
        yield f"Alerts: {self.grades.total():,} ({grades})."
        for name, meaning in _COUNTS.items():
            if self.counts[name]:
                yield f"  {self.counts[name]:,} {meaning}"
        yield from reject_lines(self.readings)


def reject_lines(readings: Sequence[Reading]) -> Iterator[str]:
    """One line for each kind of reject in each file, with its first positions."""
    for reading in readings:
        groups: dict[tuple[str, str], list[Reject]] = {}
        for reject in reading.rejects:
            # A malformed record's detail holds a byte position, so it differs from one to the next.
            detail = reject.detail.partition("(byte")[0]
            groups.setdefault((reject.cause, detail), []).append(reject)
        for rejects in groups.values():
            positions = ", ".join(str(reject.position) for reject in rejects[:_POSITIONS_SHOWN])
            more = ", ..." if len(rejects) > _POSITIONS_SHOWN else ""
            place = f"{reading.name}, {reading.unit}{'s' * (len(rejects) > 1)} {positions}{more}"
            yield f"  {len(rejects):,} rejected ({rejects[0].cause}) in {place}: {rejects[0].detail}"
        if reading.unreadable_labels:
            yield (
                f"  {reading.unreadable_labels:,} is_fraud values in {reading.name} are neither "
                "true nor false, so those transactions have no label"
            )
