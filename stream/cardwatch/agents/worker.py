"""One worker: keeps a task running for each partition that the group gives it."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any

from aiokafka import AIOKafkaProducer, TopicPartition, errors

from cardwatch.agents.app import build_app
from cardwatch.agents.delivery import refusals
from cardwatch.agents.delivery.deployment import Deployment
from cardwatch.agents.delivery.layout import Place
from cardwatch.agents.delivery.owner import Owner, Shared
from cardwatch.agents.delivery.recovery import Build
from cardwatch.agents.delivery.transport import is_passing
from cardwatch.agents.group.feed import Feed
from cardwatch.agents.intake import Router
from cardwatch.agents.learn import Teacher
from cardwatch.agents.pacing import Pacer
from cardwatch.agents.score import Scorer
from cardwatch.agents.watchdog import Watchdog
from cardwatch.engine.model import Model
from cardwatch.metrics.recorder import Stage

log = logging.getLogger(__name__)

JOINING = "joining the consumer group"
# How long work in flight may take to finish when its partition is given up.
_FINISH_SECONDS = 2
_REPORT_SECONDS = 0.5


def builder(shared: Shared, pacer: Pacer, fixed: Model | None, place: Place) -> Build:
    common = (shared.settings, shared.layout, shared.metrics)
    if place == shared.layout.learner:
        return partial(Teacher, *common)
    return partial(Scorer, *common, pacer, fixed, place.log.partition)


class Worker:
    """Work goes on through a rebalance wherever a partition stays: only fencing makes a state stale."""

    def __init__(
        self,
        shared: Shared,
        deployment: Deployment,
        fixed: Model | None,
        pacer: Pacer,
        watchdog: Watchdog,
        fail: Callable[[BaseException], None],
    ) -> None:
        self._shared, self._deployment, self._fixed = shared, deployment, fixed
        self._settings, self._layout = shared.settings, shared.layout
        self._metrics, self._watchdog, self._fail = shared.metrics, watchdog, fail
        self._router = Router(self._settings, self._layout, shared.metrics, pacer, watchdog.pulse)
        self._owners: dict[TopicPartition, tuple[Owner, asyncio.Task[None]]] = {}
        self._committed: dict[TopicPartition, int] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._pacer = pacer
        self._joined = self._stopping = False
        self._app = build_app(self._settings, self._layout, fixed)
        self._app.on_failure = self._on_consumer_failure
        self._app.on_partitions_revoked.connect(self._on_revoked)
        self._app.on_partitions_assigned.connect(self._on_assigned)  # type: ignore[arg-type]

    @property
    def unready(self) -> str | None:
        if not self._joined:
            return "joining"
        return "restoring" if any(not owner.restored for owner, _ in list(self._owners.values())) else None

    def start(self, producer: AIOKafkaProducer) -> None:
        self._watchdog.pulse(JOINING)
        for work in (
            self._app.start(),
            self._router.run(producer),
            self._commit_often(),
            self._show_lag_often(),
        ):
            self._spawn(work)

    async def stop(self) -> None:
        self._stopping = True
        with suppress(TimeoutError):
            async with asyncio.timeout(_FINISH_SECONDS):
                await self._router.between_rounds.acquire()
                await asyncio.gather(self._commit_offsets(), *map(self._give_up, list(self._owners)))
        await self._app.leave()

    async def _on_revoked(self, *_: Any, **__: Any) -> None:
        """Any partition may move now, so tell its next owner how far intake has come."""
        # Nothing is fetched until the slowest member has joined, or has been given up for dead.
        self._watchdog.wait_on(JOINING, extra_seconds=2 * self._settings.rebalance_seconds)
        with suppress(TimeoutError):
            async with asyncio.timeout(self._settings.session_seconds / 3):
                async with self._router.between_rounds:
                    await self._commit_offsets()

    async def _on_assigned(self, _app: object, partitions: set[Any], **_: object) -> None:
        if self._stopping:
            return
        assigned = {TopicPartition(*partition) for partition in partitions}
        self._metrics.count_rebalance()
        for partition in self._app.feeds.keys() - assigned:
            if partition in self._owners:
                self._spawn(self._give_up(partition))
            else:
                self._watchdog.forget(self._router.sources.pop(partition).name)
            del self._app.feeds[partition]
            self._committed.pop(partition, None)
        places = {place.log: place for place in self._layout.places}
        for partition in sorted(assigned - self._app.feeds.keys()):
            if partition in places:
                self._own(places[partition])
            elif partition.topic in self._deployment.inputs:
                self._read(partition)
        self._joined = True
        self._watchdog.forget(JOINING)
        owned = sorted(owner.place.name for part, (owner, _) in self._owners.items() if part in assigned)
        log.info("This worker has %s.", ", ".join(owned) or "no shard: it stands by")

    def _own(self, place: Place) -> None:
        owner = Owner(self._shared, place, builder(self._shared, self._pacer, self._fixed, place))
        self._app.feeds[place.log] = owner.feed
        self._owners[place.log] = (owner, self._spawn(self._run(owner)))

    async def _run(self, owner: Owner) -> None:
        try:
            await owner.run()
        except errors.KafkaError as error:
            if not is_passing(error):
                raise
            self._start_over(owner, error)

    def _start_over(self, owner: Owner, error: BaseException) -> None:
        """Ask the group first: starting again at once could fence the rightful owner."""
        if self._app.feeds.get(owner.place.log) is owner.feed:
            log.warning("Dropped %s (%s); rejoining the group.", owner.place.name, type(error).__name__)
            del self._app.feeds[owner.place.log]
            self._spawn(self._give_up(owner.place.log))
            self._watchdog.pulse(JOINING)
            self._app.rejoin()

    def _give_up(self, partition: TopicPartition) -> Coroutine[None, None, None]:
        """Forget the owner now. The result waits for its last transaction."""
        owner, task = self._owners.pop(partition)
        owner.stop()
        self._watchdog.forget(owner.place.name)

        async def finish() -> None:
            await asyncio.wait([task], timeout=_FINISH_SECONDS if owner.restored else 0)
            task.cancel()

        return finish()

    def _read(self, partition: TopicPartition, gone: int | None = None) -> None:
        """Read an input partition from the group's offset. `gone` is an offset that could not be read."""

        async def open_feed(feed: Feed) -> None:
            committed = await self._app.read_offsets([partition])
            offset = self._deployment.resume_at(partition, committed.get(partition))
            if gone is not None and offset <= gone:
                raise refusals.input_expired(partition.topic, partition.partition, gone)
            feed.open(offset)

        self._app.feeds[partition] = self._router.add(partition, self._deployment.source(partition))
        self._spawn(open_feed(self._app.feeds[partition]))

    def _on_consumer_failure(self, error: BaseException) -> None:
        if isinstance(error, errors.OffsetOutOfRangeError):
            # Another worker may have moved on while this one slept. If not, starting over will refuse.
            for partition, offset in error.args[0].items():
                if partition in self._owners:
                    self._start_over(self._owners[partition][0], error)
                elif partition in self._router.sources:
                    self._read(partition, gone=offset)
        elif not self._stopping:
            self._fail(error)

    async def _commit_often(self) -> None:
        while True:
            await asyncio.sleep(_REPORT_SECONDS)
            await self._commit_offsets()

    async def _commit_offsets(self) -> None:
        """Intake resumes from these. For the logs they only let Kafka's tools show the lag."""
        moved = {
            partition: feed.done
            for partition, feed in self._app.feeds.items()
            if feed.done is not None and feed.done != self._committed.get(partition)
        }
        stamped = {partition: self._deployment.stamp(partition, at) for partition, at in moved.items()}
        if moved and await self._app.write_offsets(stamped):
            self._committed |= moved

    async def _show_lag_often(self) -> None:
        stages: dict[str, Stage] = {self._layout.events: "score", self._layout.observations: "learn"}
        while True:
            lag: Counter[Stage] = Counter()
            for partition, feed in self._app.feeds.items():
                lag[stages.get(partition.topic, "intake")] += feed.lag
            self._metrics.show_lag(lag)
            await asyncio.sleep(_REPORT_SECONDS)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def report(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self._fail(error)

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(report)
        return task
