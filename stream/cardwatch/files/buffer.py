"""Events gathered piece by piece in buffers that grow in place, so that they are never in memory twice."""

import io

import numpy as np

from cardwatch.records.events import EVENT, Events


class EventBuffer:
    def __init__(self) -> None:
        self._rows, self._text, self._verdicts = bytearray(), io.BytesIO(), bytearray()
        self._labelled = False

    def add(self, events: Events, verdicts: np.ndarray | None) -> None:
        """Takes over the rows, and changes them."""
        events.rows["text_start"] += self._text.tell()
        self._rows += events.rows.view(np.uint8).data
        self._text.write(events.text)
        self._verdicts += bytes(len(events)) if verdicts is None else verdicts.tobytes()
        self._labelled |= verdicts is not None

    def finish(self) -> tuple[Events, np.ndarray | None]:
        """The events, and each one's verdict if any piece had verdicts."""
        events = Events(np.frombuffer(self._rows, EVENT), self._text.getvalue())
        return events, np.frombuffer(self._verdicts, np.uint8) if self._labelled else None
