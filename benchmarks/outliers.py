"""The batch methods beside PyOD's, in accuracy and speed, on one thread.

    python -m benchmarks.outliers FOLDER [--methods knn,lof] [--scale robust]

FOLDER holds .npz files with `X` and `y`, such as ADBench's. Both sides get the same rows and keep their
default settings. Times are CPU seconds, the best of up to five runs, after the kernels are compiled.
The exception is PyOD's LMDD, which gets 3 passes for its usual 50. For `clusters`, both AUCs are means over
ten seeds, as CBLOF's swings with its seed.
"""

import argparse
import time
import warnings
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from pyod.models.abod import ABOD
from pyod.models.cblof import CBLOF
from pyod.models.hbos import HBOS
from pyod.models.knn import KNN
from pyod.models.lmdd import LMDD
from pyod.models.lof import LOF
from sklearn.cluster import Birch
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from cardwatch import outliers
from cardwatch.outliers.base import sample_rows


def autoencoder():
    import torch
    from pyod.models.auto_encoder import AutoEncoder

    torch.set_num_threads(1)
    return AutoEncoder(verbose=0, device="cpu")


PEERS = {
    "knn": KNN,
    "lof": LOF,
    "histogram": HBOS,
    "angles": ABOD,
    "clusters": partial(CBLOF, random_state=0),  # by k-means, which is not one of our two algorithms
    "birch": lambda: CBLOF(clustering_estimator=Birch(n_clusters=8)),
    "exceptions": partial(LMDD, n_iter=3, random_state=0),
    "autoencoder": autoencoder,
}
MOST_ROWS = {"exceptions": 1000, "birch": 2000}  # these peers take quadratic time
SEEDS = {"clusters": 10}
OURS = {method: getattr(outliers, name) for method, name in outliers.METHODS.items()}
OURS["birch"] = partial(outliers.Clusters, "birch")


def timed(make, X):
    times = []
    while len(times) < 5 and sum(times) < 0.5:
        model, start = make(), time.process_time()
        model.fit(X)
        times.append(time.process_time() - start)
    return model, min(times)


def compare(method, name, X, y):
    rows = sample_rows(np.arange(len(X)), MOST_ROWS.get(method, len(X)), seed=0)
    X, y, make = X[rows], y[rows], OURS[method]
    make().fit(X[:300])
    with suppress(ValueError):  # PyOD compiles some kernels too
        PEERS[method]().fit(X[:300])
    ours, our_time = timed(make, X)
    try:
        peer, peer_time = timed(PEERS[method], X)
    except ValueError as error:
        print(f"{method:12} {name:12} PyOD failed: {error}")
        return
    # ABOD gives NaN among identical rows. They count as its most ordinary, which is the kindest reading.
    peer_scores = np.nan_to_num(peer.decision_scores_, nan=np.nanmin(peer.decision_scores_))
    auc, peer_auc = roc_auc_score(y, ours.scores_), roc_auc_score(y, peer_scores)
    for seed in range(1, SEEDS.get(method, 1)):
        auc += (roc_auc_score(y, make(random_state=seed).fit(X).scores_) - auc) / (seed + 1)
        peer_scores = PEERS[method](random_state=seed).fit(X).decision_scores_
        peer_auc += (roc_auc_score(y, peer_scores) - peer_auc) / (seed + 1)
    print(
        f"{method:12} {name:12} {len(X):6} {auc:6.3f} {peer_auc:6.3f} {auc - peer_auc:+7.3f}"
        f" {our_time:8.4f} {peer_time:8.4f} {peer_time / our_time:7.1f}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--methods", default=",".join(PEERS))
    parser.add_argument("--scale", default="none")
    arguments = parser.parse_args()
    files = sorted(arguments.folder.glob("*.npz")) or parser.error(f"no .npz files in {arguments.folder}")
    warnings.simplefilter("ignore")
    print("method       data           rows    AUC   PyOD     gap  seconds     PyOD  faster")
    for method in arguments.methods.split(","):
        if method == "autoencoder" and not find_spec("torch"):
            print("autoencoder  not compared: PyOD's needs `pip install torch tqdm`")
            continue
        for path in files:
            data = np.load(path)
            with threadpool_limits(1):
                compare(
                    method, path.stem, outliers.Preparer(arguments.scale).fit_transform(data["X"]), data["y"]
                )


if __name__ == "__main__":
    main()
