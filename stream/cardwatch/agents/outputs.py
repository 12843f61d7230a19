"""The records that alerts and degrees are published as."""

from collections.abc import Sequence

import msgspec

from cardwatch.agents.delivery.transport import Record
from cardwatch.engine.sheet import Scored
from cardwatch.records.alert import Alert, grade_of


def alert_records(topic: str, alerts: Sequence[Alert]) -> list[Record]:
    """Keyed by customer, or by subject if the alert is about many, with the grade in a header."""
    return [
        Record(
            topic,
            msgspec.json.encode(alert),
            (alert.customer_id or alert.subject or "").encode(),
            headers=[("grade", alert.grade.encode())],
        )
        for alert in alerts
    ]


def degree_records(topic: str, scored: Scored) -> list[Record]:
    records = []
    for row, degree in enumerate(scored.degree.tolist()):
        text = scored.events.text_of(row)
        ids = {"transaction_id": text.transaction_id, "customer_id": text.customer_id}
        value = msgspec.json.encode(ids | {"degree": degree, "grade": grade_of(degree)})
        records.append(Record(topic, value, text.customer_id.encode()))
    return records
