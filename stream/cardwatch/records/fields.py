"""The fields of each kind of input record, and the limits on them."""

from typing import Literal

from cardwatch.records.profile import Profile

What = Literal["transactions", "labels", "profiles"]

FIELDS: dict[What, tuple[str, ...]] = {
    "transactions": (
        "timestamp",
        "customer_id",
        "amount",
        "transaction_id",
        "currency",
        "merchant_id",
        "category",
        "country",
        "latitude",
        "longitude",
        "channel",
        "kind",
        "original_id",
        "status",
    ),
    "labels": ("timestamp", "customer_id", "transaction_id", "is_fraud"),
    "profiles": Profile.__struct_fields__,
}
REQUIRED: dict[What, tuple[str, ...]] = {
    "transactions": ("timestamp", "customer_id", "amount"),
    "labels": FIELDS["labels"],
    "profiles": ("customer_id",),
}
ALL_FIELDS = tuple(dict.fromkeys(field for fields in FIELDS.values() for field in fields))

# `produce` marks its records with this key, so that a worker does not map or scale them a second time.
CANONICAL = "cardwatch_canonical"

MAX_RECORD_BYTES = 256 * 1024
MAX_DEPTH = 200
MAX_TEXT = 512
MAX_NUMBER = 1e12  # also keeps card numbers out of numeric fields
