"""The learn agent's work: drive the `Learner` from its log, and send its models to the shards."""

import asyncio
import time
from collections.abc import Sequence
from functools import partial

from cardwatch.agents.delivery.entries import Entry, split_records
from cardwatch.agents.delivery.layout import Layout
from cardwatch.agents.delivery.processor import Outbox
from cardwatch.agents.outputs import alert_records
from cardwatch.agents.worker_settings import WorkerSettings
from cardwatch.engine.learner import Learner
from cardwatch.engine.observations import Observations
from cardwatch.metrics.recorder import Metrics
from cardwatch.storage import State

# On a fast replay models come quicker than this, and only the latest is sent.
_MODEL_SECONDS = 0.05


class Teacher:
    """Training runs on a thread, and its result enters the log, so that a replay never trains."""

    quick_bytes = 0  # any entry may make it rebuild its model

    def __init__(
        self, settings: WorkerSettings, layout: Layout, metrics: Metrics, state: State | None
    ) -> None:
        self._settings, self._layout, self._metrics = settings, layout, metrics
        self.learner = Learner.from_state(settings, state) if state else Learner(settings)
        self._sent_version, self._sent_at = 0, 0.0
        self._training: asyncio.Future[bytes] | None = None
        self._result_in_log = False

    def apply(self, entries: Sequence[Entry], outbox: Outbox | None) -> None:
        for entry in entries:
            if entry["kind"] == "observations":
                lesson = self.learner.observe(Observations.from_bytes(entry["data"]))
            else:
                lesson = self.learner.adopt(entry["data"])
                self._result_in_log = False
            if outbox is not None and lesson.alerts:
                outbox.records += alert_records(self._settings.topic("alerts"), lesson.alerts)
                outbox.on_commit.append(partial(self._metrics.count_alerts, lesson.alerts))
                outbox.urgent = True

    def attend(self, outbox: Outbox) -> None:
        model = self.learner.model
        if model.version != self._sent_version and time.monotonic() - self._sent_at >= _MODEL_SECONDS:
            self._sent_version, self._sent_at = model.version, time.monotonic()
            entry = {"kind": "model", "model": model.to_bytes(), "learned": self.learner.progress.updated_at}
            outbox.records += split_records(self._layout.logs, entry, "learner")
            outbox.urgent = True
        if self._training and self._training.done():
            entry = {"kind": "trained", "data": self._training.result()}
            outbox.records += split_records([self._layout.learner.log], entry, "learner")
            outbox.urgent = True
            self._training, self._result_in_log = None, True
        if not self._training and not self._result_in_log and (job := self.learner.training()):
            self._training = asyncio.get_running_loop().run_in_executor(None, job)

    def seal(self, outbox: Outbox) -> None:
        """The learner gathers nothing."""

    def state(self) -> State:
        return self.learner.state()

    def show(self) -> None:
        self._metrics.show_learner(self.learner)
