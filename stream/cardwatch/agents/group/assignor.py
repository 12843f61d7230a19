"""Divides each topic evenly among the workers, and moves as few partitions as that allows."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import msgspec
from aiokafka.cluster import ClusterMetadata
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment, ConsumerProtocolMemberMetadata

log = logging.getLogger(__name__)


class Claim(msgspec.Struct):
    """What a worker was last given. One that has missed a round loses to those that have not."""

    round: int = 0
    partitions: dict[str, list[int]] = {}
    models: list[str] = []  # from a worker, what it scores with; to it, what all of them do


def divide(count: int, held: Mapping[str, Sequence[int]], load: Mapping[str, int]) -> dict[str, list[int]]:
    """Share out partitions 0 to `count` - 1 among the members in `held`, whose first claim wins."""
    free = set(range(count))
    kept = {}
    for member, partitions in held.items():
        kept[member] = sorted(free.intersection(partitions))
        free -= set(partitions)
    least, extra = divmod(count, len(held))
    ranked = sorted(held, key=lambda member: (len(kept[member]) <= least, load[member], member))
    shares = {member: least + (rank < extra) for rank, member in enumerate(ranked)}
    spare = sorted(free.union(*(kept[member][shares[member] :] for member in held)))
    for member, share in shares.items():
        del kept[member][share:]
        kept[member] += [spare.pop(0) for _ in range(share - len(kept[member]))]
    return kept


class StickyAssignor:
    """An aiokafka assignor. The `followers` go only to workers that read some of the `leader` topic."""

    name = "cardwatch-1"

    def __init__(self, leader: str, followers: Iterable[str], model: str) -> None:
        self._leader, self._followers, self._model = leader, set(followers), model
        self._claim = Claim()

    def metadata(self, topics: Iterable[str]) -> ConsumerProtocolMemberMetadata:
        claim = msgspec.structs.replace(self._claim, models=[self._model])
        return ConsumerProtocolMemberMetadata(0, sorted(topics), msgspec.json.encode(claim))

    def on_assignment(self, assignment: ConsumerProtocolMemberAssignment) -> None:
        self._claim = msgspec.json.decode(assignment.user_data, type=Claim)
        # No refusal, since changing --model one worker at a time passes through this.
        if len(self._claim.models) > 1:
            log.warning(
                "The workers score with different models: %s. Give them all the same --model, or none.",
                ", ".join(self._claim.models),
            )

    def assign(
        self, cluster: ClusterMetadata, members: Mapping[str, ConsumerProtocolMemberMetadata]
    ) -> dict[str, ConsumerProtocolMemberAssignment]:
        old = {name: msgspec.json.decode(member.user_data, type=Claim) for name, member in members.items()}
        models = sorted({model for claim in old.values() for model in claim.models})
        new = {name: Claim(1 + max(claim.round for claim in old.values()), {}, models) for name in members}
        topics = {topic for member in members.values() for topic in member.subscription}
        sizes = {topic: len(cluster.partitions_for_topic(topic) or ()) for topic in topics}
        load: Counter[str] = Counter()
        for topic in sorted(topics, key=lambda topic: (topic in self._followers, -sizes[topic], topic)):
            names = [name for name in members if topic in members[name].subscription]
            if topic in self._followers:
                names = [name for name in names if new[name].partitions.get(self._leader)] or names
            names.sort(key=lambda name: (-old[name].round, name))
            held = {name: old[name].partitions.get(topic, []) for name in names}
            for name, partitions in divide(sizes[topic], held, load).items():
                new[name].partitions[topic] = partitions
                load[name] += len(partitions)
        return {
            name: ConsumerProtocolMemberAssignment(
                0, list(claim.partitions.items()), msgspec.json.encode(claim)
            )
            for name, claim in new.items()
        }
