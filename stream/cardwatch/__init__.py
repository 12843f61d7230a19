"""Cardwatch: a streaming credit-card fraud monitor."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cardwatch.api import Monitor, Score

__all__ = ["Monitor", "Score"]


def __getattr__(name: str) -> Any:
    # The engine takes a while to import, and `cardwatch --help` doesn't need it.
    if name in __all__:
        from cardwatch import api

        return getattr(api, name)
    raise AttributeError(f"module 'cardwatch' has no attribute {name!r}")
