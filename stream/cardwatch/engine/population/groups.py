"""Collective outliers across cards: card testing, a common point of compromise, a region that moves."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from statistics import median
from typing import Any, TypedDict

import numpy as np

from cardwatch.engine.alerts import id_from, timestamp_of
from cardwatch.engine.observations import Notes
from cardwatch.engine.population.merchants import Merchants
from cardwatch.outliers.kernels.velocity import count_surprise
from cardwatch.records.alert import Alert, Reason, grade_of
from cardwatch.records.events import DAY, HOUR, key_of

TESTING, REGION, COMMON_POINT = "card_testing", "region_shift", "common_point"
# How long a member counts, and the fewest that make a group.
SPANS = {TESTING: 6 * HOUR, REGION: DAY, COMMON_POINT: 45 * DAY}
FEWEST = {TESTING: 8, REGION: 6, COMMON_POINT: 4}
MOST_MEMBERS = 2000
# Nats of surprise that chance reaches somewhere, among all subjects and all hours.
BY_CHANCE = 11.0
# Traffic varies more than Poisson's law says, so this many times the expected is still ordinary.
SLACK = 1.5
# A group is announced again, in the same incident, each time it has grown this many times.
GROWTH = 3
WEEK = 7 * DAY
_WORDS = {
    TESTING: "{count} cards had tiny, zero or declined amounts at {subject} within six hours, "
    "where {expected:.1f} would be usual",
    REGION: "{count} customers of {subject} spent far from their own habits within a day, "
    "where the other regions suggest {expected:.1f}",
    COMMON_POINT: "{count} cards reported for fraud had all been used at {subject}, "
    "where its popularity explains {expected:.1f}",
}


class Group(TypedDict):
    members: dict[str, list[int]]  # oldest first: the time, and the counts that `_join` keeps
    joins: int
    peaks: dict[int, int]  # the most members on each recent day
    start: int  # of the present incident
    strange_at: int
    announced: int  # members at the incident's last alert


@dataclass
class Groups:
    groups: dict[str, dict[Any, Group]] = field(default_factory=lambda: {code: {} for code in SPANS})
    # What the next announcement will say, by group and incident: its members, the count
    # expected, the time, whether that was history, and the model's version.
    strange: dict[str, dict[Any, dict[int, Any]]] = field(
        default_factory=lambda: {code: {} for code in SPANS}
    )
    joins: dict[str, int] = field(default_factory=lambda: dict.fromkeys(SPANS, 0))
    names: dict[int, str] = field(default_factory=dict)
    region_traffic: dict[int, float] = field(default_factory=dict)
    # Reported cards: when, how many merchants they had used, and the common point found for them.
    reported: dict[str, list[int]] = field(default_factory=dict)
    # Merchants of newly reported cards: the time, and whether it was history.
    exposed: dict[int, list[int]] = field(default_factory=dict)
    departures: float = 0.0  # in all regions, over about the last day
    departure_time: int = 0
    model_version: int = 0
    first_time: int = 0
    tidied: int = 0

    def note(self, notes: Notes) -> None:
        self.names |= notes.names
        for time, merchant, customer, history in notes.probes:
            self.first_time = self.first_time or time
            group = self._join(TESTING, merchant, customer, time)
            count = len(group["members"])
            group["peaks"][time // DAY] = max(group["peaks"].get(time // DAY, 0), count)
            if count >= FEWEST[TESTING]:
                self._judge(
                    TESTING, merchant, group["members"], self._usual_probes(group, time), time, history
                )
        for time, region, customer, history in notes.departures:
            group = self._join(REGION, region, customer, time)
            self.departures = self.departures * math.exp(-max(time - self.departure_time, 0) / DAY) + 1
            self.departure_time = time
            share = self.region_traffic.get(key_of(region), 1.0)
            if len(group["members"]) >= FEWEST[REGION] and share < 0.9:
                _, all_before, own_before = next(iter(group["members"].values()))
                own = group["joins"] - own_before
                # At least a whole day's worth, since regions wake at different hours.
                elsewhere = max(self.joins[REGION] - all_before, int(self.departures)) - own
                self._judge(
                    REGION, region, group["members"], (elsewhere + 3) * share / (1 - share), time, history
                )
        for time, merchants, customer, history in notes.exposures:
            self.reported[customer] = [time, len(merchants), 0]
            for merchant in merchants:
                if len(self._join(COMMON_POINT, merchant, customer, time)["members"]) >= FEWEST[COMMON_POINT]:
                    self.exposed[merchant] = [time, history]

    def learn_regions(self, samples: np.ndarray) -> None:
        """Follow each region's share of the transactions of customers who have one."""
        samples = samples[(samples["region"] != 0) & (samples["degree"] < 2)]
        regions, which = np.unique(samples["region"], return_inverse=True)
        weights = np.bincount(which, 1 / samples["chance"])
        pull = len(samples) / (len(samples) + 3000) if self.region_traffic else 1.0
        shares = {region: share * (1 - pull) for region, share in self.region_traffic.items() if share > 1e-7}
        for region, weight in zip(regions.tolist(), weights.tolist(), strict=True):
            shares[region] = shares.get(region, 0.0) + pull * weight / float(weights.sum())
        self.region_traffic = shares

    def announce(self, merchants: Merchants) -> list[Alert]:
        self.find_common_points(merchants)
        alerts = []
        for code, findings in self.strange.items():
            for key, incidents in findings.items():
                for start, (members, expected, time, history, model_version) in incidents.items():
                    if code == TESTING and self._is_its_trade(key, len(members), time, merchants):
                        continue
                    if start == self.groups[code][key]["start"]:
                        self.groups[code][key]["announced"] = len(members)
                    if not history:
                        alerts.append(self._alert(code, key, members, expected, time, start, model_version))
            findings.clear()
        return alerts

    def forget(self, clock: int, merchants: Merchants) -> None:
        if clock - self.tidied < WEEK:
            return
        self.tidied = clock
        for code, groups in self.groups.items():
            since = clock - SPANS[code] - WEEK
            for key, group in list(groups.items()):
                group["peaks"] = {day: peak for day, peak in group["peaks"].items() if day >= since // DAY}
                waiting = key in self.strange[code] or key in self.exposed
                if next(reversed(group["members"].values()))[0] < since and not waiting:
                    del groups[key]
        self.reported = {
            card: facts
            for card, facts in self.reported.items()
            if facts[0] > clock - SPANS[COMMON_POINT] - WEEK
        }
        known = set(merchants.traffic.used["key"].tolist())
        self.names = {key: name for key, name in self.names.items() if key in known}

    def _join(self, code: str, key: Any, customer: str, time: int) -> Group:
        group = self.groups[code].get(key)
        if group is None:
            group = self.groups[code][key] = Group(
                members={}, joins=0, peaks={}, start=0, strange_at=0, announced=0
            )
        members = group["members"]
        members.pop(customer, None)
        while members:
            oldest = next(iter(members))
            if abs(time - members[oldest][0]) <= SPANS[code] and len(members) < MOST_MEMBERS:
                break
            del members[oldest]
        members[customer] = [time, self.joins[code], group["joins"]]
        self.joins[code] += 1
        group["joins"] += 1
        return group

    def _is_its_trade(self, merchant: int, count: int, time: int, merchants: Merchants) -> bool:
        """Until its usual peaks are known, a busy shop's few declines must not count."""
        if time - self.first_time > 2 * DAY:
            return False
        (share,) = merchants.shares_of(np.array([merchant], np.uint64))
        return bool(count < share * merchants.daily_traffic / 5)

    def _usual_probes(self, group: Group, time: int) -> float:
        """A vending machine's or a bus company's tiny amounts are its business, rush hour included."""
        days = range(max(self.first_time, time - WEEK) // DAY, time // DAY)
        if days:
            return median(group["peaks"].get(day, 0) for day in days) + 0.3
        return (group["joins"] - len(group["members"])) / max(
            (time - self.first_time) / SPANS[TESTING] - 1, 0.1
        ) + 0.3

    def find_common_points(self, merchants: Merchants) -> None:
        """Take the likeliest merchant first: its cards then no longer count against its neighbours."""
        if not self.exposed:
            return
        exposed, self.exposed = self.exposed, {}
        visits = np.array([facts[1] for facts in self.reported.values()])
        shares = merchants.shares_of(np.array(list(exposed), np.uint64))
        expected = len(visits) * -np.expm1(-shares * visits.sum() / max(len(visits), 1))
        counts = [len(self.groups[COMMON_POINT][merchant]["members"]) for merchant in exposed]
        candidates = zip(map(_surprise, counts, expected.tolist()), exposed, expected.tolist(), strict=True)
        for _, merchant, usual in sorted((found for found in candidates if found[0] > 0), reverse=True):
            members = self.groups[COMMON_POINT][merchant]["members"]
            cards = [
                card for card in members if card in self.reported and self.reported[card][2] in (0, merchant)
            ]
            if len(cards) >= FEWEST[COMMON_POINT] and self._judge(
                COMMON_POINT, merchant, cards, usual, *exposed[merchant]
            ):
                for card in cards:
                    self.reported[card][2] = merchant

    def _judge(
        self, code: str, key: Any, members: Collection[str], expected: float, time: int, history: int
    ) -> bool:
        if _surprise(len(members), expected) <= 0:
            return False
        group = self.groups[code][key]
        if abs(time - group["strange_at"]) > SPANS[code]:
            group["start"], group["announced"] = time, 0
        group["strange_at"] = time
        incidents = self.strange[code].setdefault(key, {})
        if len(members) >= GROWTH * group["announced"] and len(members) > len(
            incidents.get(group["start"], [[]])[0]
        ):
            incidents[group["start"]] = [list(members), expected, time, history, self.model_version]
        return True

    def _alert(
        self,
        code: str,
        key: Any,
        members: list[str],
        expected: float,
        time: int,
        start: int,
        model_version: int,
    ) -> Alert:
        subject = key if code == REGION else self.names.get(key, "an unnamed merchant")
        surprise = _surprise(len(members), expected)
        degree = 2 + 2 * math.asinh(surprise / math.log(10) / 2)
        words = _WORDS[code].format(count=len(members), subject=subject, expected=expected)
        return Alert(
            alert_id=id_from(code, key, start, len(members)),
            incident_id=id_from(code, key, start),
            kind="collective",
            timestamp=timestamp_of(time),
            subject=subject,
            members=members,
            degree=degree,
            grade=grade_of(degree) or "low",
            confidence=round(len(members) / (len(members) + FEWEST[code]), 2),
            reasons=[Reason(code, words, len(members), round(expected, 2))],
            scores={code: round(surprise, 4)},
            model_version=model_version,
        )


def _surprise(count: int, expected: float) -> float:
    return count_surprise(float(count), SLACK * expected + 0.05) - BY_CHANCE
