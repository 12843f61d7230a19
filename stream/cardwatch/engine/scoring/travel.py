"""Impossible travel: a card that is present in two places too far apart for the time between."""

import math
from typing import Any

from cardwatch.engine.cards import PLACES
from cardwatch.outliers.kernels.compiler import helper
from cardwatch.records.events import DAY, HOUR, MINUTE

AIRLINER_KMH = 1000.0
# Merchants' positions are often a head office or a town centre.
SLACK_KM = 300.0
_EARTH_KM = 6371.0


@helper
def check_travel(card: Any, event: Any, reading: Any) -> None:
    """Compare with the card's latest places, before or after this one, and then remember it."""
    latitude, longitude = math.radians(event.latitude), math.radians(event.longitude)
    replaced = 0
    for place in range(PLACES):
        if card.place_time[place] < card.place_time[replaced]:
            replaced = place
        gap = abs(event.time - card.place_time[place])
        if gap >= DAY or (event.time % DAY == 0 and gap == 0):  # two midnights are two dates
            continue
        chord = (
            math.sin((latitude - card.place[place, 0]) / 2) ** 2
            + math.cos(latitude)
            * math.cos(card.place[place, 0])
            * math.sin((longitude - card.place[place, 1]) / 2) ** 2
        )
        km = 2 * _EARTH_KM * math.asin(min(math.sqrt(chord), 1.0))
        if km > max(SLACK_KM + AIRLINER_KMH * gap / HOUR, reading.travel_km):
            reading.travel_km, reading.travel_minutes = km, gap / MINUTE
    card.place_time[replaced] = event.time
    card.place[replaced, 0], card.place[replaced, 1] = latitude, longitude
