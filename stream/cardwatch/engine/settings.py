"""The settings that shape scores."""

from pydantic import BaseModel, Field

from cardwatch.records.alert import Grade


class EngineSettings(BaseModel):
    window: int = Field(64, ge=16, le=256, description="Transactions kept for each customer.")
    neighbours: int = Field(5, ge=1, le=8, description="The k of the neighbour distance and of LOF.")
    alert_grade: Grade = Field("low", description="The lowest grade that is published.")
    expiry_days: int = Field(400, ge=1, le=36_500, description="How long an idle customer is remembered.")
    label_horizon_days: int = Field(
        90, ge=1, le=3650, description="How long a transaction's features wait for its label."
    )
    ledger_rows: int = Field(
        400_000, ge=1000, le=1_000_000_000, description="The most transactions a shard keeps for labels."
    )
