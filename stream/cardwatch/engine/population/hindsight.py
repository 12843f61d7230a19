"""Labels without analysts: in hindsight, a transaction amid very strange ones was part of an episode.

The first of an episode can't be known as such when it is scored. But the ranker can learn what such
transactions look like here: their hours, their categories, their amounts.
"""

import numpy as np

from cardwatch.engine.features import RULE
from cardwatch.records.events import HOUR, SECOND

PEAK_SHARE = 0.005
NEAR, PEAKS_NEAR = 12 * HOUR, 2
FEWEST_ROWS = 150
# Where the strangest transactions mostly stand alone, learning from runs would only bury them.
LEAST_SHARE_IN_RUNS = 0.3


def episodes(rows: np.ndarray) -> np.ndarray:
    """Which rows lie near other peaks of their card; none, if this traffic has too few such runs."""
    if not len(rows):
        return np.zeros(0, bool)
    rule, weights = rows["features"][:, RULE], 1 / rows["chance"]
    peak = rule > np.quantile(rule, 1 - PEAK_SHARE, weights=weights, method="inverted_cdf")
    # One number sorts by card and then by time.
    cards = np.unique(rows["customer"], return_inverse=True)[1]
    places = (cards.astype(np.int64) << 33) + rows["time"] // SECOND
    peaks, reach = np.sort(places[peak]), NEAR // SECOND
    others = np.searchsorted(peaks, places + reach, "right") - np.searchsorted(peaks, places - reach) - peak
    amid = others >= PEAKS_NEAR
    return amid & (amid.sum() >= FEWEST_ROWS and amid[peak].mean() >= LEAST_SHARE_IN_RUNS)
