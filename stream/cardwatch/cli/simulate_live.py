"""`cardwatch simulate --live`: profiles, then transactions and labels, to their topics."""

import asyncio
import sys
from pathlib import Path

import polars as pl

from cardwatch.agents.publisher import Publisher, publishing
from cardwatch.agents.settings import KafkaSettings, Role
from cardwatch.agents.topics import prepare, public_topic
from cardwatch.simulate.live import Place, arrivals
from cardwatch.simulate.traffic import Simulator, json_records

_ROLES: tuple[Role, ...] = ("transactions", "labels", "profiles")


def send_live(settings: KafkaSettings, place: Place, rate: int, resume: Path | None) -> None:
    """A second's worth that was sent but not noted goes again on resuming, and is dropped by its ids."""
    place = place.resumed_from(resume) if resume else place
    asyncio.run(prepare(settings, [public_topic(settings, role, "WRITE") for role in _ROLES]))
    simulator = Simulator(place.customers, place.seed, place.start)
    topic = settings.topic("transactions")
    print(f"Sending traffic from {place.start} to {topic}, after its first {place.sent:,}.", file=sys.stderr)
    if not place.sent:
        with publishing(settings, settings.topic("profiles")) as profiles:
            _send(profiles, simulator.profiles)
    with (
        publishing(settings, topic, rate) as transactions,
        publishing(settings, settings.topic("labels")) as labels,
    ):
        for batch in arrivals(simulator, rate, place.sent):
            _send(transactions, batch.transactions)
            _send(labels, batch.labels)
            place = place._replace(sent=place.sent + len(batch.transactions))
            if resume:
                place.save(resume)


def _send(publisher: Publisher, table: pl.DataFrame) -> None:
    publisher.send(table["customer_id"].cast(pl.Binary).to_list(), json_records(table))
