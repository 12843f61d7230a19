"""Writing and reading the controls topic."""

import json
from collections.abc import Callable, Sequence
from datetime import datetime

import msgspec

from cardwatch.agents.follower import read_topic
from cardwatch.agents.publisher import prepare_input, publishing
from cardwatch.config import Settings
from cardwatch.errors import CardwatchError
from cardwatch.records.control import Action, Control
from cardwatch.records.intake import Intake
from cardwatch.records.tokens import redact


def send_controls(
    settings: Settings,
    action: Action,
    subjects: Sequence[str],
    until: datetime | str,
    notify: Callable[[str], None],
) -> list[Control]:
    """Send all or none, having checked them by the rules that the workers will apply."""
    if not settings.secret and any(redact(subject) != subject for subject in subjects):
        raise CardwatchError(
            "A card number is sent only as its token. Set CARDWATCH_SECRET to the workers' key, "
            "or give the customer_id that the alerts show."
        )
    records = [{"action": action, "subject": subject, "until": str(until)} for subject in subjects]
    payloads = [json.dumps(record).encode() for record in records]
    controls, _, rejects = Intake(settings).decode_controls(payloads, "", range(len(payloads)))
    if rejects:
        raise CardwatchError(f"Nothing was sent: {rejects[0].detail}.")
    with publishing(settings, prepare_input(settings, "controls", notify)) as publisher:
        keys = [f"{control.action}/{control.subject}".encode() for control in controls]
        publisher.send(keys, [msgspec.json.encode(control) for control in controls])
    return controls


def latest_controls(settings: Settings) -> list[Control]:
    """The last control for each action and subject, expired and lifted ones included."""
    intake, latest = Intake(settings), {}
    for values in read_topic(settings, settings.topic("controls"), follow=False):
        for control in intake.decode_controls(values, "", range(len(values)))[0]:
            latest[control.action, control.subject] = control
    return [latest[key] for key in sorted(latest)]
