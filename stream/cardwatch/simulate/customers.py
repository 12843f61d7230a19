"""Profiles of ordinary customers."""

import numpy as np
import polars as pl

from cardwatch.simulate.catalogue import CITY, JOB

_STUDENT, _RETIRED = (list(JOB["name"]).index(name) for name in ("student", "retired"))


def make_customers(count: int, rng: np.random.Generator) -> pl.DataFrame:
    """`Profile`'s columns. Income follows job and age, expense follows income, and balance follows both."""
    age = np.round(18 + 70 * rng.beta(1.7, 2.5, count))
    job = rng.choice(len(JOB["name"]), count, p=JOB["share"])
    job[(age < 25) & (rng.random(count) < 0.5)] = _STUDENT
    job[age > rng.normal(65, 3, count)] = _RETIRED
    city = rng.choice(len(CITY["name"]), count, p=CITY["residents"] / CITY["residents"].sum())

    seniority = 0.75 + 0.35 * np.clip((age - 20) / 25, 0, 1)
    income = JOB["income"][job] * seniority * rng.lognormal(0, 0.25, count)
    expense = 0.68 * income * (income / 60_000) ** -0.12 * rng.lognormal(0, 0.12, count)
    balance = (0.05 * income + 0.3 * np.maximum(income - expense, 0)) * rng.lognormal(0, 0.25, count)
    return pl.DataFrame(
        {
            "customer_id": numbered("c", count),
            "age": age,
            "job": pl.Series(JOB["name"]).gather(job),
            "region": pl.Series(CITY["name"]).gather(city),
            "home_latitude": np.round(CITY["latitude"][city] + rng.normal(0, 0.08, count), 4),
            "home_longitude": np.round(CITY["longitude"][city] + rng.normal(0, 0.1, count), 4),
            "annual_income": np.round(income, -2),
            "annual_expense": np.round(expense, -2),
            "average_balance": np.round(balance),
            "credit_limit": 500 * np.ceil(0.15 * income * rng.lognormal(0, 0.25, count) / 500),
        }
    )


def numbered(prefix: str, count: int) -> pl.Series:
    return prefix + pl.int_range(1, count + 1, eager=True).cast(pl.String).str.zfill(6)
