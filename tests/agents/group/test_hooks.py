"""What `hooks` assumes of faust and aiokafka. If an upgrade fails these, read that module again."""

import ast
import asyncio
import inspect
from pathlib import Path

import faust
import pytest
from aiokafka import TopicPartition
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.errors import ProducerFenced
from aiokafka.structs import OffsetAndMetadata

import cardwatch.agents
from cardwatch.agents.app import build_app
from cardwatch.agents.delivery.layout import Layout, worker_topics
from cardwatch.agents.delivery.transport import Record, commit, open_producer
from cardwatch.agents.group import hooks
from cardwatch.agents.group.feed import Feed
from cardwatch.agents.publisher import publishing
from cardwatch.agents.topics import Topic, ensure_topics
from cardwatch.agents.worker_settings import WorkerSettings
from cardwatch.engine.model import Model
from tests.support.records import stored_records

OVERRIDES = {
    hooks.GroupApp: ["_crash", "_on_agent_error", "_create_directories"],
    hooks._ConsumerThread: ["_create_worker_consumer", "on_partitions_assigned"],
    hooks._NoTables: ["on_start"],
    hooks._Consumer: [
        "_new_consumer_thread",
        "seek_to_committed",
        "verify_all_partitions_active",
        "_wait_next_records",
    ],
}


@pytest.mark.parametrize(("ours", "name"), [(ours, name) for ours in OVERRIDES for name in OVERRIDES[ours]])
def test_each_override_replaces_a_method_of_the_same_shape(ours, name):
    def shape(method):
        return list(inspect.signature(method).parameters), inspect.iscoroutinefunction(method)

    assert shape(vars(ours)[name]) == shape(getattr(ours.__base__, name))


def test_no_other_module_reaches_into_a_library():
    for path in Path(cardwatch.agents.__file__).parent.rglob("*.py"):
        private = [
            ast.unparse(node)
            for node in ast.walk(ast.parse(path.read_text()))
            if isinstance(node, ast.Attribute)
            and node.attr.startswith("_")
            and not node.attr.startswith("__")
            and ast.unparse(node.value) not in ("self", "cls", "os")
        ]
        assert path.name == "hooks.py" or not private, path


def test_a_producer_that_is_fenced_in_the_background_says_so(kafka):
    topic = kafka.topic("alerts")
    ensure_topics(kafka, [Topic(topic)])

    async def exercise():
        async with open_producer(kafka, transactional_id=topic) as zombie:
            await commit(zombie, [Record(topic, b"first")])
            assert hooks.transaction_failure(zombie) is None
            async with open_producer(kafka, transactional_id=topic):
                # So many that sending waits, and finds the producer broken.
                for _ in range(2):
                    with pytest.raises(ProducerFenced):
                        await commit(zombie, [Record(topic, bytes(200_000))] * 5)

    asyncio.run(exercise())
    assert [record.value for record in stored_records(kafka, topic)] == [b"first"]


def test_an_agent_gets_whole_fetches_from_where_its_feed_stands(kafka, tmp_path, monkeypatch):
    settings = WorkerSettings(**kafka.model_dump() | {"partitions": 1, "shards": 1})
    ensure_topics(settings, worker_topics(settings))
    partition = TopicPartition(settings.topic("transactions"), 0)
    with publishing(settings, partition.topic) as publisher:
        publisher.send([b"key"] * 100, [b"%d" % number for number in range(100)], [("name", b"value")])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(PartitionRecords, "_consumer_record", PartitionRecords._consumer_record)
    hooks.skip_record_wrapping()

    async def exercise():
        app = build_app(settings, Layout(settings, 1), fixed=Model())
        assert isinstance(app, faust.App)
        failures, assignments, arrived = [], asyncio.Queue(), asyncio.Event()
        app.on_failure = failures.append
        app.on_partitions_assigned.connect(on_assigned := lambda _app, given, **_: assignments.put(given))
        running = asyncio.create_task(app.start())
        try:
            assert partition in await assignments.get()
            while not await app.write_offsets({partition: OffsetAndMetadata(90, "era")}):
                await asyncio.sleep(0.01)
            assert await app.read_offsets([partition]) == {partition: (90, "era")}

            feed = app.feeds[partition] = Feed(partition, arrived)
            feed.open(40)
            await arrived.wait()
            records = feed.take()
            assert [record.offset for record in records] == list(range(40, 100))
            assert (records[0].key, records[0].value) == (b"key", b"40")
            assert dict(records[0].headers) == {"name": b"value"} and records[0].timestamp > 0
            assert feed.position == feed.available == 100

            app.rejoin()
            assert partition in await assignments.get()
            assert not failures
            await app.crash(error := RuntimeError("in a service"))
            assert set(failures) == {error}
        finally:
            await app.leave()
            await app.stop()
            running.cancel()
        return on_assigned

    asyncio.run(asyncio.wait_for(exercise(), 120))
    assert not list(tmp_path.iterdir())
