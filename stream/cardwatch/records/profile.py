"""What is known of a customer apart from their transactions."""

import msgspec


class Profile(msgspec.Struct, frozen=True, gc=False):
    """A customer's attributes. A later profile replaces an earlier one."""

    customer_id: str
    age: float | None = None
    job: str | None = None
    region: str | None = None
    home_latitude: float | None = None
    home_longitude: float | None = None
    annual_income: float | None = None
    annual_expense: float | None = None
    average_balance: float | None = None
    credit_limit: float | None = None
