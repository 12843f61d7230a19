"""Plants the three kinds of odd profile among simulated ones, to try the audit on."""

import numpy as np
import polars as pl

_MONEY = ("annual_income", "annual_expense", "average_balance", "credit_limit")
_GROUP_SIZES = (12, 40)


def plant_outliers(profiles: pl.DataFrame, seed: int, share: float = 0.005) -> pl.DataFrame:
    """The profiles with about `share` of them made odd in each way, and a `planted` column that says how.

    - global: one or all of the money figures lie far above everyone else's;
    - contextual: a poor customer has a rich one's balance, or the other way round;
    - collective: groups move into one street, with very low income and very high expense.
    """
    rng, rows = np.random.default_rng(seed), len(profiles)
    count = min(max(round(share * rows), 1), rows // 10)
    columns = {
        name: profiles[name].to_numpy().copy() for name in (*_MONEY, "home_latitude", "home_longitude")
    }
    income, expense, balance, _ = (columns[name] for name in _MONEY)
    usual = {name: np.quantile(columns[name], [0.02, 0.1, 0.9, 0.98]) for name in _MONEY}
    planted = np.full(rows, "", "U10")

    def choose(kind: str, size: int, eligible: np.ndarray | bool = True) -> np.ndarray:
        free = np.flatnonzero((planted == "") & eligible)
        chosen = rng.choice(free, min(size, len(free)), replace=False)
        planted[chosen] = kind
        return chosen

    least, scant, ample, most = usual["average_balance"]
    low, high = usual["annual_income"][1:3]
    poor, rich = (
        choose("contextual", count // 2, (income <= low) & (balance <= scant)),
        choose("contextual", count - count // 2, (income >= high) & (balance >= ample)),
    )
    balance[poor] = rng.uniform(ample, most, len(poor))
    balance[rich] = rng.uniform(least, scant, len(rich))

    extreme = choose("global", count)
    which = rng.integers(len(_MONEY) + 1, size=len(extreme))
    for position, name in enumerate(_MONEY):
        changed = extreme[(which == position) | (which == len(_MONEY))]
        columns[name][changed] = usual[name][3] * rng.uniform(5, 20, len(changed))

    members = choose("collective", min(max(count, _GROUP_SIZES[0]), rows // 10))
    income[members] = usual["annual_income"][0] * rng.uniform(0.6, 1, len(members))
    expense[members] = usual["annual_expense"][3] * rng.uniform(1, 1.4, len(members))
    region_from = np.arange(rows)
    for group in np.array_split(members, len(members) // _GROUP_SIZES[1] + 1) if len(members) else ():
        region_from[group] = group[0]
        for name in ("home_latitude", "home_longitude"):
            columns[name][group] = (columns[name][group[0]] + rng.normal(0, 0.003, len(group))).round(4)

    return profiles.with_columns(
        *(pl.Series(name, values.round(2) if name in _MONEY else values) for name, values in columns.items()),
        region=profiles["region"].gather(region_from),
        planted=pl.Series(planted).replace("", None),
    )
