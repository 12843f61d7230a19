"""How the work of the fast methods and of the audit grows with the table.

    python -m benchmarks.outlier_scaling

Times are CPU seconds. The audit runs as a whole process, from Parquet to JSON Lines and a report.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgspec
import numpy as np
from threadpoolctl import threadpool_limits

from cardwatch.audit.finding import Finding
from cardwatch.outliers import Cells, NestedLoop, SequentialExceptions
from tests.support.banks import found_shares, planted_bank

SIZES = (10_000, 100_000, 1_000_000)


def table(rows, columns):
    """A normal cloud and ten far rows."""
    rng = np.random.default_rng(0)
    far = rng.normal(size=(10, columns))
    far *= rng.uniform(10, 30, (10, 1)) / np.linalg.norm(far, axis=1, keepdims=True)
    return np.vstack([rng.normal(size=(rows - 10, columns)), far])


def measure(name, model, X):
    start = time.process_time()
    model.fit(X)
    seconds = time.process_time() - start
    distances = f"{model.distances_ / len(X):.2f}" if hasattr(model, "distances_") else ""
    print(f"{name:18} {X.shape[1]:7} {len(X):10,} {model.outliers_.sum():8} {distances:>15} {seconds:8.3f}")


def methods():
    for model in (NestedLoop(), NestedLoop(n=1), Cells()):
        model.fit(table(100, 2))
    print("method             columns       rows outliers distances a row  seconds")
    for columns in (2, 3, 4):
        for name, method in (("nested-loop", NestedLoop), ("cells", Cells)):
            for rows in SIZES:
                measure(name, method(p=rows - 10, d=2), table(rows, columns))
    for name, model in (("nested-loop top 10", NestedLoop(n=10)), ("exceptions", SequentialExceptions())):
        for rows in SIZES:
            measure(name, model, table(rows, 3))


def audits(folder):
    print("\n  profiles  global contextual collective  the rest  seconds  over the last")
    last = None
    for rows in (1000, *SIZES):
        profiles = planted_bank("simulated", rows)
        profiles.drop("planted").write_parquet(path := folder / "profiles.parquet")
        command = [sys.executable, "-m", "cardwatch", "audit", path, "--report", folder / "audit.html"]
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        lines = subprocess.run(command, check=True, capture_output=True).stdout
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        shares = found_shares(profiles, msgspec.json.Decoder(Finding).decode_lines(lines))
        found = " ".join(f"{shares[kind]:9.2%}" for kind in ("global", "contextual", "collective", None))
        print(f"{rows:10,}{found} {seconds:8.1f}", f"{seconds / last:13.1f}" if last else "", flush=True)
        last = seconds


if __name__ == "__main__":
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        methods()
        audits(Path(folder))
