import asyncio
from types import SimpleNamespace

from aiokafka import TopicPartition

from cardwatch.agents.group.feed import Feed, Fetch

PARTITION = TopicPartition("topic", 0)


def fetch(start, end, available=100):
    return Fetch(
        PARTITION, start, end, [SimpleNamespace(offset=at, value=b"") for at in range(start, end)], available
    )


def test_only_the_fetch_that_follows_on_is_accepted():
    feed = Feed(PARTITION, asyncio.Event())
    feed.put(fetch(0, 5))
    feed.open(5)
    taken = []
    for start, end in [(0, 5), (7, 9), (5, 7), (5, 8), (9, 12), (7, 10)]:
        feed.put(fetch(start, end))
        taken += [record.offset for record in feed.take()]
    assert taken == [5, 6, 7, 8, 9]


def test_empty_fetches_are_a_sign_of_life_only_when_there_is_nothing_to_fetch():
    feed = Feed(PARTITION, asyncio.Event())
    feed.open(5)
    feed.put(fetch(5, 5, available=5))
    assert [feed.pulse(), feed.pulse(), feed.lag] == [True, False, 0]
    feed.put(fetch(5, 5, available=9))
    assert [feed.pulse(), feed.lag] == [False, 4]
