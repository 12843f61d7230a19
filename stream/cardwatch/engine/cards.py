"""What a shard stores: a record for each card, and the smaller tables beside it."""

import numpy as np

from cardwatch.engine.features import FEATURES, ID_BYTES

# What a window slot holds. A slot with no flags is free.
USED = 1
SPENT = 2  # an approved purchase
ATTEMPT = 4  # a purchase, approved or declined
PROBE = 8  # a zero amount, a verification or a decline
SUSPECT = 16  # kept out of the baseline, unless the change lasts
FRAUD = 32
TRUSTED = 64  # was suspect, and then confirmed as genuine
CLEARED = 128
DATE_ONLY = 256
NEW_MERCHANT = 512  # the card had never been seen with it
NEW_CATEGORY = 1024
NEW_COUNTRY = 2048
QUICK = 4096  # came soon after the one before
UNAUTHORISED = 8192  # a clearing whose authorisation has not been seen
RARE_MERCHANT = 16384  # it was not in the window

PLACES = 3
BILLS = 3
SEEN_BITS = 1024
PROFILE_FIELDS = ("age", "annual_income", "annual_expense", "average_balance", "credit_limit")


def card_dtype(window: int) -> np.dtype:
    """The context window has one array per attribute, so that loops over it vectorise."""
    slots = (window,)
    return np.dtype(
        [
            ("key", "u8"),
            ("count", "i8"),  # attempts ever
            ("first_time", "i8"),
            ("last_time", "i8"),
            ("incident", "u8"),
            ("incident_time", "i8"),
            ("strain_time", "i8"),  # when the present run of suspects began
            ("report_time", "i8"),  # of the latest transaction reported as fraud
            ("place_time", "i8", (PLACES,)),  # the latest places where the card was present
            ("time", "i8", slots),
            ("id", "u8", slots),
            ("merchant", "u8", slots),
            ("seen", "u8", (SEEN_BITS // 64,)),  # a Bloom filter of its merchants, categories and countries
            ("seen_count", "i8"),
            # Lone large purchases, kept beyond the window in case they recur.
            ("bill_merchant", "u8", (BILLS,)),
            ("bill_day", "i4", (BILLS,)),
            ("bill_level", "f4", (BILLS,)),
            ("place", "f4", (PLACES, 2)),
            ("strain", "f4"),
            ("next_slot", "i2"),
            ("run", "i2"),  # attempts in the present quick run
            ("value", "f4", slots),
            ("level", "f4", slots),  # log(1 + value)
            ("flags", "u2", slots),
            ("category", "u2", slots),
            ("country", "u2", slots),
            ("currency", "u2", slots),
            ("clock", "u1", slots),  # time of day in 256ths
            ("spend_evidence", "u1", slots),  # as it stood after this transaction, in eighths
            ("novelty_evidence", "u1", slots),
            ("last_id", "u1", (ID_BYTES,)),  # as text: it may turn out to be the first of a burst
        ]
    )


TRAITS = len(PROFILE_FIELDS) + 1  # and the job
PROFILE = np.dtype([("key", "u8"), ("region", "u8"), ("traits", "f4", (TRAITS,))])

# By customer or merchant: until when each control holds.
CONTROL = np.dtype([("key", "u8"), ("snooze", "i8"), ("travel", "i8"), ("allow", "i8"), ("watch", "i8")])

# A transaction as it was scored, waiting for its label; or a label waiting for its transaction.
LEDGER = np.dtype(
    [
        ("key", "u8"),
        ("time", "i8"),  # 0 until the transaction comes
        ("label_time", "i8"),
        ("merchant", "u8"),
        ("degree", "f4"),
        ("verdict", "u2"),  # a label's `Kind`, or 0
        ("overturned", "u2"),
        ("features", "f4", (len(FEATURES),)),
    ]
)
