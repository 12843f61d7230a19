"""The settings that say how input is read."""

from difflib import get_close_matches
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import BaseModel, Field, SecretStr, field_validator, model_validator

from cardwatch.records.fields import ALL_FIELDS

DateOrder = Literal["day-first", "month-first"]
DecimalMark = Literal["point", "comma"]
Rate = Annotated[float, Field(gt=0, le=1e9)]


class InputSettings(BaseModel):
    secret: SecretStr | None = Field(None, description="The key that turns card numbers into tokens.")
    map: dict[str, str] = Field({}, description="The column or dotted JSON path that holds each field.")
    timezone: str = Field("UTC", description="The zone of timestamps that have no offset.")
    date_order: DateOrder | None = Field(None, description="How to read a date such as 01/02/2025.")
    decimal_mark: DecimalMark | None = Field(None, description="How to read a number such as 1,234.")
    minor_units: bool = Field(False, description="Amounts are in cents, or the currency's smallest unit.")
    base_currency: str | None = Field(
        None, min_length=1, max_length=16, description="The currency that amounts are compared in."
    )
    rates: dict[str, Rate] = Field({}, description="What one unit of each currency is worth in the base.")

    @field_validator("secret")
    @classmethod
    def _empty_secret_is_none(cls, secret: SecretStr | None) -> SecretStr | None:
        return secret if secret and secret.get_secret_value().strip() else None

    @field_validator("map")
    @classmethod
    def _known_fields(cls, columns: dict[str, str]) -> dict[str, str]:
        for field in columns:
            if field not in ALL_FIELDS:
                nearest = get_close_matches(field.lower(), ALL_FIELDS, n=1)
                hint = f"did you mean {nearest[0]}?" if nearest else f"the fields are {', '.join(ALL_FIELDS)}"
                raise ValueError(f"there is no field {field!r} to map (write FIELD=COLUMN); {hint}")
        return columns

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError("not a known time zone; use a name such as Europe/London") from None
        return name

    @model_validator(mode="after")
    def _rates_need_a_base(self) -> Self:
        if self.rates and not self.base_currency:
            raise ValueError("rates need base_currency, the currency that they convert to")
        return self
