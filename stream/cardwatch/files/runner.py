"""`cardwatch run`: files through the engine, in one process."""

import zlib
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import msgspec
import numpy as np

from cardwatch.config import Settings
from cardwatch.engine.local import Engine, is_compiled, warm_up
from cardwatch.engine.model import Model
from cardwatch.errors import CardwatchError
from cardwatch.files.atomic import replacing
from cardwatch.files.buffer import EventBuffer
from cardwatch.files.identity import Identities
from cardwatch.files.reader import Reader
from cardwatch.files.results import AlertLines, Outputs, ScoreTable, write_rejects
from cardwatch.files.sources import STDIN
from cardwatch.files.state_folder import open_state_folder
from cardwatch.files.summary import Summary
from cardwatch.files.timeline import Timeline, no_events
from cardwatch.records.events import Events, Kind
from cardwatch.records.profile import Profile
from cardwatch.storage import State


@dataclass(frozen=True)
class Job:
    files: Sequence[Path]
    profiles: Path | None = None
    labels: Path | None = None
    label_delay: int | None = None  # microseconds
    state: Path | None = None
    model: Path | None = None
    outputs: Outputs = field(default_factory=Outputs)


@dataclass(frozen=True)
class Progress:
    """How a run speaks: `note` for a message that stays, `step` for one that the next replaces."""

    note: Callable[[str], None]
    step: Callable[[str], None]


def run_files(job: Job, settings: Settings, alerts: IO[bytes], progress: Progress) -> Summary:
    """The state is written last. A run that fails leaves it as it was, so running again loses no alert."""
    inputs = [*job.files, *filter(None, (job.profiles, job.labels, job.model))]
    if inputs.count(STDIN) > 1:
        raise CardwatchError("standard input can be read only once")
    with open_state_folder(job.state, settings.secret) if job.state else nullcontext() as folder:
        job.outputs.check(inputs + (folder.files if folder else []))
        if folder:
            settings = settings.model_copy(update={"secret": folder.secret})
            if not folder.saved:
                progress.note(f"{job.state} holds no state yet, so every window starts empty.")
        if not is_compiled():
            progress.note("Compiling the scoring kernels. This happens once, and takes some seconds.")
        run = _Run(job, settings, folder.saved if folder else None, progress)
        lines = AlertLines(alerts)
        run.score(lines)
        if folder:
            lines.secure()
            folder.save(run.state())
    return run.summary


def read_model(path: Path) -> Model:
    try:
        return Model.from_bytes(path.read_bytes())
    except CardwatchError as error:
        raise CardwatchError(f"{path}: {error}") from None


class _Run:
    def __init__(self, job: Job, settings: Settings, saved: State | None, progress: Progress) -> None:
        self._job, self._settings, self._progress = job, settings, progress
        self._reader = Reader(settings)
        self.summary = Summary()
        model = read_model(job.model) if job.model else None
        self._identities = Identities.from_state(saved["identities"]) if saved else Identities()
        self._timeline = Timeline.from_state(saved["timeline"]) if saved else Timeline()
        self._profiles_digest = saved["profiles"] if saved else None
        self._engine = (
            Engine.from_state(settings, saved["engine"], model) if saved else Engine(settings, model)
        )

    def state(self) -> State:
        return {
            "engine": self._engine.state(),
            "identities": self._identities.state(),
            "timeline": self._timeline.state(),
            "profiles": self._profiles_digest,
        }

    def score(self, alerts: AlertLines) -> None:
        job, outputs, summary = self._job, self._job.outputs, self.summary
        transactions, verdicts, fresh = self._read_transactions()
        labels = self._read_labels(job.labels) if job.labels else no_events()
        profiles = self._read_profiles(job.profiles) if job.profiles else []
        self._check_readings(len(transactions), verdicts)
        warm_up(self._settings)
        self._add_profiles(profiles)

        scores, report = ScoreTable(), None
        if outputs.report:
            from cardwatch.files.reports.backtest import Backtest

            report = Backtest(self._settings)
        new_labels = labels[self._identities.admit(labels)]
        done, total = 0, int(fresh.sum())
        for batch, size in self._timeline.batches(transactions, fresh, verdicts, job.label_delay, new_labels):
            scored = self._engine.score(batch)
            alerts.write(scored.alerts)
            if outputs.scores:
                scores.add(scored)
            if report:
                report.add(scored)
            summary.scored += len(scored.events)
            summary.counts.update(scored.counts)
            summary.grades.update(alert.grade for alert in scored.alerts)
            done += size
            self._progress.step(
                f"Scoring: {done:,} of {total:,} transactions, {summary.grades.total():,} alerts"
            )
        summary.counts.update(counted=len(transactions) - total, waiting=self._timeline.waiting)
        if learner := self._engine.learner:
            status = learner.status()
            summary.counts.update(drifts=status["drifts"], doubted=status["doubted_reports"])

        if outputs.scores:
            scores.write(outputs.scores)
        if report and outputs.report:
            report.write(outputs.report, _frauds(transactions, verdicts, labels if job.labels else None))
        if outputs.save_model:
            with replacing(outputs.save_model) as file:
                file.write(self._engine.model.to_bytes())

    def _read_transactions(self) -> tuple[Events, np.ndarray | None, np.ndarray]:
        """All files' rows in turn, their verdicts, and which of them have not been counted before."""
        buffer = EventBuffer()
        fresh: list[np.ndarray] = []
        for path in self._job.files:
            self._progress.step(f"Reading file {len(fresh) + 1} of {len(self._job.files)}")
            file = self._reader.events(path)
            self.summary.readings.append(file.reading)
            events = self._identities.name(file.events, self._reader.tokens)
            if len(self._job.files) == 1:
                alone = not self._job.state
                return (
                    events,
                    file.verdicts,
                    np.ones(len(events), bool) if alone else self._identities.admit(events),
                )
            fresh.append(self._identities.admit(events))
            buffer.add(events, file.verdicts)
        return *buffer.finish(), np.concatenate(fresh)

    def _read_labels(self, path: Path) -> Events:
        file = self._reader.events(path, "labels")
        self.summary.readings.append(file.reading)
        return file.events

    def _read_profiles(self, path: Path) -> list[Profile]:
        frame, reading = self._reader.profiles(path)
        self.summary.readings.append(reading)
        self.summary.counts["profiles"] = frame.height
        return [Profile(*row) for row in frame.iter_rows()]

    def _check_readings(self, transactions: int, verdicts: np.ndarray | None) -> None:
        if self._job.outputs.rejects:
            write_rejects(self.summary.readings, self._job.outputs.rejects)
        # One unreadable file among several does not hold up the others: the summary names it.
        for reading in self.summary.readings[len(self._job.files) if transactions else 0 :]:
            reading.require_rows()
        if self._job.label_delay is not None and transactions and verdicts is None and not self._job.labels:
            self._progress.note("--label-delay found no is_fraud column: name it with --map is_fraud=COLUMN.")

    def _add_profiles(self, profiles: list[Profile]) -> None:
        """The same profiles, given to each run of a state folder, are learned once."""
        digest = zlib.crc32(msgspec.msgpack.encode(profiles))
        if profiles and digest != self._profiles_digest:
            self._engine.add_profiles(profiles)
            self._profiles_digest = digest


def _frauds(transactions: Events, verdicts: np.ndarray | None, labels: Events | None) -> np.ndarray | None:
    """The id keys of the transactions whose last verdict is fraud, or None if there are no labels."""
    if verdicts is None and labels is None:
        return None
    frauds = (
        np.zeros(0, np.uint64) if verdicts is None else transactions.rows["id"][verdicts == Kind.FRAUD_LABEL]
    )
    if labels is None:
        return frauds
    latest_first = labels.rows[np.argsort(labels.rows["time"], kind="stable")[::-1]]
    judged, last = np.unique(latest_first["id"], return_index=True)
    return np.union1d(np.setdiff1d(frauds, judged), judged[latest_first["kind"][last] == Kind.FRAUD_LABEL])
