"""The faust app and its three agents. Each hands fetches to whichever task owns their partition."""

import zlib
from collections.abc import AsyncIterable
from typing import Any

from cardwatch.agents.connection import client_options, faust_options
from cardwatch.agents.delivery.layout import INPUTS, Layout
from cardwatch.agents.group.assignor import StickyAssignor
from cardwatch.agents.group.feed import Fetch
from cardwatch.agents.group.hooks import GroupApp
from cardwatch.agents.worker_settings import WorkerSettings
from cardwatch.engine.model import Model


def build_app(settings: WorkerSettings, layout: Layout, fixed: Model | None) -> GroupApp:
    model = f"fixed {zlib.crc32(fixed.to_bytes()):08x}" if fixed else "learned"
    app = GroupApp(
        layout.group,
        _consumer_options(settings, model),
        **faust_options(settings),
        key_serializer="raw",
        value_serializer="raw",
        web_enabled=False,
        topic_disable_leader=True,
        topic_allow_declare=False,
        stream_wait_empty=False,
    )

    @app.agent(app.topic(*map(settings.topic, INPUTS), acks=False))
    async def intake(fetches: AsyncIterable[list[Fetch]]) -> None:
        """Input goes to this worker's `Router`."""
        await app.deliver_all(fetches)

    @app.agent(app.topic(layout.events, acks=False))
    async def score(fetches: AsyncIterable[list[Fetch]]) -> None:
        """Each shard's log goes to the `Owner` of its `Scorer`."""
        await app.deliver_all(fetches)

    async def learn(fetches: AsyncIterable[list[Fetch]]) -> None:
        """The shards' observations go to the `Owner` of the `Teacher`."""
        await app.deliver_all(fetches)

    if fixed is None:
        app.agent(app.topic(layout.observations, acks=False))(learn)
    return app


def _consumer_options(settings: WorkerSettings, model: str) -> dict[str, Any]:
    session_ms = int(settings.session_seconds * 1000)
    rebalance_ms = int(settings.rebalance_seconds * 1000)
    followers = [settings.topic(role) for role in INPUTS if role != "transactions"]
    return client_options(settings) | {
        "partition_assignment_strategy": [StickyAssignor(settings.topic("transactions"), followers, model)],
        "isolation_level": "read_committed",
        "enable_auto_commit": False,
        "auto_offset_reset": "none",
        "session_timeout_ms": session_ms,
        "heartbeat_interval_ms": min(session_ms // 5, 500),
        "rebalance_timeout_ms": rebalance_ms,
        "request_timeout_ms": rebalance_ms + 5000,
        # So that partitions added to a topic are soon noticed.
        "metadata_max_age_ms": 5000,
        # A partition that is resumed waits for the request in flight.
        "fetch_max_wait_ms": 50,
    }
