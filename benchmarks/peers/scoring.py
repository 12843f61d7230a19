"""What both peers do for each transaction: keep the customer's last amounts, and score with river."""

import os
import sys
import time

from river import anomaly, preprocessing

WINDOW = 64
THRESHOLD = 0.99
BROKERS, TOPIC, COUNT = sys.argv[1], sys.argv[2], int(sys.argv[3])

_model = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=1)
_seen, _started = 0, 0.0


def score(amount, window):
    """Prints the rate, and ends the process, after COUNT transactions."""
    global _seen, _started
    mean = sum(window) / len(window) if window else amount
    features = {"amount": amount, "mean": mean, "count": len(window), "ratio": amount / (abs(mean) + 1)}
    result = _model.score_one(features)
    _model.learn_one(features)
    _seen += 1
    if _seen == 1:
        _started = time.perf_counter()
    elif _seen == COUNT:
        print("\nrate", COUNT / (time.perf_counter() - _started), flush=True)
        os._exit(0)
    return result
