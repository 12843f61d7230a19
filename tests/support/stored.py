"""Writes the stored samples of a new format version: `python -m tests.support.stored`.

Samples of earlier versions are never rewritten: every later release must open them.
"""

import lzma
from pathlib import Path

from cardwatch import storage
from cardwatch.records.profile import Profile
from tests.support.traffic import Result, crowd, purchase, verdict

FOLDER = Path(__file__).parents[1] / "stored"
ROWS = [*crowd(12, 20), purchase(10.5, "c1", 900, merchant_id="m1")]


def write_samples():
    engine = Result(ROWS, [verdict(ROWS[-1], 1)], [Profile("c1", age=30, region="north")]).engine
    FOLDER.mkdir(exist_ok=True)
    for kind, data in (
        ("model", engine.model.to_bytes()),
        ("engine", storage.pack("engine", engine.state())),
    ):
        with lzma.open(FOLDER / f"{kind}-{storage.FORMAT_VERSION}.xz", "xb") as file:
            file.write(data)


if __name__ == "__main__":
    write_samples()
