"""The names of all that workers keep in Kafka."""

from dataclasses import dataclass

from aiokafka import TopicPartition

from cardwatch.agents.settings import KafkaSettings, Role
from cardwatch.agents.topics import Topic, public_topic
from cardwatch.agents.worker_settings import WorkerSettings

DEFAULT_SHARDS = 4
# In the order that intake takes them: what sets the scene comes first, and a label after its transaction.
INPUTS: tuple[Role, ...] = ("controls", "profiles", "transactions", "labels")

_KEPT = {"retention.ms": "-1", "retention.bytes": "-1", "max.message.bytes": "1048588"}
# The owner trims these, and the broker frees the disk a segment at a time.
_TRIMMED = _KEPT | {"cleanup.policy": "delete", "segment.bytes": str(64 * 2**20)}
_COMPACTED = _KEPT | {"cleanup.policy": "compact", "segment.bytes": str(16 * 2**20)}
# A commit marker lingers in a compacted topic for this long.
_MARKERS = {"delete.retention.ms": "600000"}


@dataclass(frozen=True)
class Place:
    """Where one shard, or the learner, keeps its things."""

    name: str
    label: int | str  # in metrics
    log: TopicPartition
    checkpoints: TopicPartition
    snapshots: TopicPartition
    transactional_id: str


class Layout:
    def __init__(self, settings: KafkaSettings, shards: int) -> None:
        self.name, self.shards = settings.name, shards
        self.group = f"{self.name}.workers"
        self.events = f"{self.name}.events"
        self.observations = f"{self.name}.observations"
        self.snapshots = f"{self.name}.snapshots"
        self.checkpoints = f"{self.name}.checkpoints"
        self.deployment = f"{self.name}.deployment"
        self.logs = [TopicPartition(self.events, shard) for shard in range(shards)]
        self.learner = self._place("learner", "learner", TopicPartition(self.observations, 0), shards)

    def shard(self, number: int) -> Place:
        return self._place(f"shard-{number}", number, self.logs[number], number)

    @property
    def places(self) -> list[Place]:
        return [*map(self.shard, range(self.shards)), self.learner]

    @property
    def internal_topics(self) -> list[Topic]:
        trimming = ("READ", "WRITE", "DELETE")
        return [
            Topic(self.events, self.shards, _TRIMMED, trimming),
            Topic(self.observations, 1, _TRIMMED, trimming),
            Topic(self.snapshots, self.shards + 1, _TRIMMED, trimming),
            Topic(self.checkpoints, self.shards + 1, _COMPACTED | _MARKERS, ("READ", "WRITE")),
            Topic(self.deployment, 1, _COMPACTED, ("READ", "WRITE")),
        ]

    def _place(self, name: str, label: int | str, log: TopicPartition, slot: int) -> Place:
        checkpoints, snapshots = TopicPartition(self.checkpoints, slot), TopicPartition(self.snapshots, slot)
        return Place(name, label, log, checkpoints, snapshots, f"{self.name}.{name}")


def worker_topics(settings: WorkerSettings) -> list[Topic]:
    """Every topic that a worker uses."""
    scores = [Topic(settings.scores_topic, operations=("WRITE",))] if settings.scores_topic else []
    return [
        *(public_topic(settings, role, "READ") for role in INPUTS),
        public_topic(settings, "alerts", "WRITE"),
        public_topic(settings, "rejects", "WRITE"),
        *scores,
        *Layout(settings, settings.shards or DEFAULT_SHARDS).internal_topics,
    ]
