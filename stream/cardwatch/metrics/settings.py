"""Where /metrics, /healthz and /readyz are served."""

from pydantic import BaseModel, Field

DEFAULT_PORT = 9464


class MetricsSettings(BaseModel):
    metrics_host: str = Field(
        "127.0.0.1", min_length=1, description="The address that /metrics, /healthz and /readyz bind to."
    )
    metrics_port: int | None = Field(
        None,
        ge=0,
        le=65_535,
        description=f"Their port; 0 is any free one. Unset, it is the first free one from {DEFAULT_PORT}.",
    )
