"""Why a worker won't carry on, and what to do. Each of these would otherwise lose or double something."""

from cardwatch.agents.delivery.layout import Layout
from cardwatch.errors import CardwatchError

_ACCEPT = "start one worker once with --accept-loss"


def _afresh(layout: Layout) -> str:
    topics = ", ".join(topic.name for topic in layout.internal_topics)
    return (
        f"To go on with empty windows, stop all workers, delete {topics}, and {_ACCEPT}. "
        "Or begin again from history under a new --name."
    )


def shards_changed(layout: Layout, wanted: int) -> CardwatchError:
    return CardwatchError(
        f"{layout.name} was set up with {layout.shards} shards, not {wanted}, and a customer's window can't "
        f"move. Start with --shards {layout.shards}, or begin again from history under a new --name."
    )


def key_changed(layout: Layout) -> CardwatchError:
    return CardwatchError(
        f"CARDWATCH_SECRET is not the key that {layout.name} was set up with, so every card would get a new "
        "token and lose its window. Set the original key, or begin again from history under a new --name."
    )


def state_lost(layout: Layout, cause: str) -> CardwatchError:
    return CardwatchError(f"The state of {layout.name} is incomplete: {cause}. {_afresh(layout)}")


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
        "or the topic was cut short or recreated. To keep every window and go on with what remains, "
        f"{_ACCEPT}. A longer retention.ms gives workers more time."
    )
