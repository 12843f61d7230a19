"""The figures worked out for each transaction. Amounts are compared as levels: log(1 + amount)."""

import numpy as np

ID_BYTES = 64

# Published with every score. Higher is stranger.
SCORERS = (
    "amount",  # spreads above the card's usual level
    "knn",  # distance to the k-th neighbour in the window
    "db",  # share of the window farther than d
    "lof",
    "histogram",  # bucket width among everyone's amounts
    "category_histogram",
    "peers",  # spreads above the peer group's usual level
    "rarity",  # surprise at a new merchant, category or country
    "velocity",  # surprise at the count of the last ten minutes, hour or day
    "spend",  # the last day's spend over the card's usual day, as a log
    "evidence",  # what the card's recent hours add up to
    "merchant_risk",
)

# What the ranker reads.
FEATURES = (
    *SCORERS,
    "rule",  # the fused score
    "level",
    "over_mean",
    "population_tail",
    "category_tail",
    "category_level",
    "category_share",
    "hour",
    "hour_rarity",
    "merchant_rarity",
    "merchant_novelty",
    "category_novelty",
    "novelty_evidence",
    "day_novelties",
    "day_count",
    "day_level",
    "day_peak",
    "day_dial",  # how near midnight the last day's purchases were
    "fortnight_odd",  # how many odd amounts the last two weeks held
    "previous_level",
    "gap",
    "week_count",
    "early_repeats",  # the week's count, for a card with no earlier history
    "repeats",  # the day's count, for a card with no earlier history
    "history",
    "daily_pace",
    "merchant_run",
    "merchant_run_days",
    "merchant_genuine_days",
    "reported",  # fades with the time since a fraud was reported on the card
    "declined",
)

RULE = FEATURES.index("rule")

# Kept for the wording of reasons.
FIGURES = (
    "usual",
    "usual_level",
    "spread",
    "peer_usual",
    "population_usual",
    "category_usual",
    "category_offset",  # how far its median level lies above everyone's
    "shift",
    "everyones_week",  # the mean of `week_count`
    "near_hour",
    "report_days",
    "baseline",  # comparable purchases in the window
    "known",  # purchases in the window, in any currency
    "span_minutes",  # the sliding window in which the count was strangest
    "span_count",
    "span_expected",
    "day_spend",
    "country_novelty",
    "spend_after",  # the evidence to carry forward
    "novelty_after",
    "earlier_odd",
    "probes",
    "travel_km",
    "travel_minutes",
    "merchant_reports",
    "merchant_expected",
)

COLUMNS = (*FEATURES, *FIGURES)
READING = np.dtype([(name, "f4") for name in COLUMNS])

# What became of an event.
SCORED = 1
DUPLICATE = 2
LABEL = 4
LATE = 8
UNCONVERTED = 16
COLD = 32
REFUND = 64
SILENCED = 128  # by a snooze or an allow list
WATCHED = 256
TRAVELLING = 512
SUPPRESSED = 1024  # would have alerted, but for a control
# These need the event's text, which is handled in Python.
ALERT = 2048
IN_RUN = 4096
REPORTED = 8192  # the first fraud report on its card for a while
TINY = 16384
DEPARTURE = 32768
UNNAMED_MERCHANT = 65536
NOTED = REPORTED | TINY | DEPARTURE | UNNAMED_MERCHANT
NOTABLE = ALERT | IN_RUN | NOTED

OUTCOME = np.dtype(
    [
        ("degree", "f8"),
        ("incident", "u8"),
        ("region", "u8"),
        ("unexcused", "f4"),  # the degree without its travel notice
        ("flags", "u4"),
        ("run", "u4"),
        ("card", "u4"),  # its row
        ("first_id", "u1", (ID_BYTES,)),  # on the second event of a quick run
    ]
)
