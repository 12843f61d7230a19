import random
from collections import Counter
from types import SimpleNamespace

import pytest

from cardwatch.agents.group.assignor import StickyAssignor


def rebalance(workers, sizes):
    """One round of the group protocol, through the bytes that would cross the wire."""
    cluster = SimpleNamespace(partitions_for_topic=lambda topic: set(range(sizes[topic])))
    joined = {name: assignor.metadata(sizes) for name, assignor in workers.items()}
    members = {name: type(member).decode(member.encode()) for name, member in joined.items()}
    owners = {}
    for name, assignment in next(iter(workers.values())).assign(cluster, members).items():
        received = type(assignment).decode(assignment.encode())
        workers[name].on_assignment(received)
        assert not owners.keys() & received.partitions()
        owners |= dict.fromkeys(received.partitions(), name)
    assert len(owners) == sum(sizes.values())
    return owners


def worker(model="learned"):
    return StickyAssignor("transactions", ["labels"], model)


def shards_of(owners, name):
    return {part.partition for part, owner in owners.items() if owner == name and part.topic == "events"}


@pytest.mark.parametrize("seed", range(30))
def test_shares_stay_even_and_no_worker_both_gains_and_loses(seed):
    rng = random.Random(seed)
    sizes = {"events": rng.randint(1, 12), "transactions": rng.randint(1, 8), "labels": 2, "observations": 1}
    workers = {"first": worker()}
    before = rebalance(workers, sizes)
    for step in range(20):
        if len(workers) > 1 and rng.random() < 0.45:
            del workers[rng.choice(list(workers))]
        else:
            workers[f"{rng.random()}-{step}"] = worker()
        after = rebalance(workers, sizes)
        counts = [len(shards_of(after, name)) for name in workers]
        assert max(counts) - min(counts) <= 1
        for name in workers:
            had, has = shards_of(before, name), shards_of(after, name)
            assert had <= has or has <= had
        readers = {owner for part, owner in after.items() if part.topic == "transactions"}
        assert {owner for part, owner in after.items() if part.topic == "labels"} <= readers
        assert rebalance(workers, sizes) == after
        before = after


def test_four_shards_on_three_workers_leave_none_idle():
    owners = rebalance({name: worker() for name in "abc"}, {"events": 4})
    assert sorted(Counter(owners.values()).values()) == [1, 1, 2]


def test_a_returning_workers_stale_claim_loses():
    a, b, c = worker(), worker(), worker()
    rebalance({"a": a}, {"events": 3})
    rebalance({"b": b, "c": c}, {"events": 3})
    before = rebalance({"b": b, "c": c}, {"events": 3})
    after = rebalance({"a": a, "b": b, "c": c}, {"events": 3})
    assert all(set() < shards_of(after, name) <= shards_of(before, name) for name in "bc")


def test_each_worker_warns_for_as_long_as_their_models_differ(caplog):
    workers = {"a": worker(), "b": worker(), "c": worker("fixed 1234")}
    rebalance(workers, {"events": 3})
    assert caplog.text.count("different models: fixed 1234, learned.") == 3
    caplog.clear()
    del workers["c"]
    rebalance(workers, {"events": 3})
    assert not caplog.text
