"""All that `cardwatch worker` is told."""

from pydantic import Field

from cardwatch.agents.settings import KafkaSettings, TopicName
from cardwatch.engine.settings import EngineSettings
from cardwatch.metrics.settings import MetricsSettings
from cardwatch.records.settings import InputSettings


class WorkerSettings(EngineSettings, InputSettings, KafkaSettings, MetricsSettings):
    shards: int | None = Field(
        None, ge=1, le=1024, description="Parts that customers are divided into: 4, or what NAME began with."
    )
    scores_topic: TopicName | None = Field(None, description="If set, gets every transaction's degree.")
    snapshot_seconds: float = Field(
        300, ge=0.1, le=86_400, description="The longest that a change waits for a snapshot."
    )
    session_seconds: float = Field(6, ge=1, le=300, description="How long a silent worker keeps its shards.")
    stall_seconds: float = Field(
        60, ge=1, le=3600, description="How long a worker may make no progress before it ends itself."
    )

    @property
    def rebalance_seconds(self) -> float:
        """How long the group waits for its members to join, and then again for them to take their shares."""
        return self.session_seconds + 10
