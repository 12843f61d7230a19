"""Why a worker won't carry on, and what to do. Each of these would otherwise lose or double something."""

from cardwatch.agents.delivery.layout import Layout
from cardwatch.agents.topics import Topic
from cardwatch.errors import CardwatchError

_ACCEPT = "start one worker once with --accept-loss"
_ANEW = "begin again from history under a new --name"


def shards_changed(layout: Layout, wanted: int) -> CardwatchError:
    return CardwatchError(
        f"{layout.name} was set up with {layout.shards} shards, not {wanted}, and a customer's window can't "
        f"move. Start with --shards {layout.shards}, or {_ANEW}."
    )


def key_changed(layout: Layout) -> CardwatchError:
    return CardwatchError(
        f"CARDWATCH_SECRET is not the key that {layout.name} was set up with, so every card would get a new "
        f"token and lose its window. Set the original key, or {_ANEW}."
    )


def window_changed(layout: Layout, recorded: int, wanted: int) -> CardwatchError:
    return CardwatchError(
        f"{layout.name} keeps windows of {recorded} transactions, and the settings ask for {wanted}: "
        f"set window = {recorded}, or {_ANEW}."
    )


def state_lost(layout: Layout, cause: str) -> CardwatchError:
    return CardwatchError(
        f"The state of {layout.name} is incomplete: {cause}. To go on with what remains, stop all workers "
        f"and {_ACCEPT}. Delete no topic: input may be waiting in it."
    )


def too_few_partitions(layout: Layout, topic: Topic) -> CardwatchError:
    return CardwatchError(
        f"The topic {topic.name} has too few partitions: it needs {topic.partitions}. Stop all workers, "
        f"delete it, and {_ACCEPT} --shards {layout.shards}."
    )


def record_lost(layout: Layout, cause: str) -> CardwatchError:
    topics = ", ".join(topic.name for topic in layout.internal_topics)
    return CardwatchError(
        f"The state of {layout.name} can't be checked: {cause}. To go on with empty windows, stop all "
        f"workers, delete {topics}, and {_ACCEPT}. Or {_ANEW}."
    )


def state_deleted(layout: Layout) -> CardwatchError:
    return CardwatchError(
        f"The group {layout.group} has read input before, but its internal topics were deleted or recreated. "
        f"To go on from where it stopped with empty windows, {_ACCEPT}. To score all the input again, "
        "which repeats its alerts, delete that consumer group."
    )


def input_recreated(topic: str) -> CardwatchError:
    return CardwatchError(
        f"The topic {topic} was deleted or recreated, so records may have gone unread and its offsets mean "
        f"something new. To keep every window and read the new topic from its start, {_ACCEPT}."
    )


def input_expired(topic: str, partition: int, offset: int) -> CardwatchError:
    return CardwatchError(
        f"The next record of {topic} partition {partition}, at offset {offset}, is gone: it expired unread, "
        "the topic was cut short, or the group's offsets were lost after it was read. To keep every window "
        f"and go on with what remains, {_ACCEPT}. A longer retention.ms gives workers more time."
    )


def output_deleted(topic: str) -> CardwatchError:
    return CardwatchError(
        f"The topic {topic} was deleted, with all that it held. Start the worker again: it will create the "
        "topic and publish what has been waiting."
    )
