"""Made-up banks whose customers differ in every way that an audit must not depend on."""

import numpy as np
import polars as pl

from cardwatch.audit.planting import plant_outliers
from cardwatch.simulate.customers import make_customers


def _additive(rng, n):
    income = rng.normal(60_000, 15_000, n).clip(12_000)
    expense = income * rng.uniform(0.5, 0.9, n)
    return income, expense, 0.5 * (income - expense) + rng.normal(0, 900, n)


def _proportional(rng, n):
    income = rng.lognormal(10.8, 0.5, n)
    expense = income * rng.normal(0.7, 0.08, n)
    return income, expense, 0.15 * income * rng.lognormal(0, 0.2, n)


def _savings(rng, n):
    income = rng.lognormal(10.8, 0.4, n)
    expense = income * rng.uniform(0.5, 0.85, n)
    return income, expense, 0.6 * (income - expense) * rng.normal(1, 0.1, n)


def _segments(rng, n):
    income = rng.choice([22_000, 55_000, 160_000], n, p=[0.3, 0.55, 0.15]) * rng.lognormal(0, 0.12, n)
    return income, income * rng.normal(0.7, 0.05, n), 0.2 * income * rng.normal(1, 0.12, n)


def _heavy_tailed(rng, n):
    income = 50_000 * np.exp(0.35 * rng.standard_t(8, n))
    return (
        income,
        0.7 * income * np.exp(0.1 * rng.standard_t(5, n)),
        0.1 * income * np.exp(0.12 * rng.standard_t(4, n)),
    )


def _uniform(rng, n):
    income = rng.uniform(20_000, 150_000, n)
    expense = income * rng.uniform(0.4, 0.8, n)
    return income, expense, np.maximum(0.12 * income - 0.05 * expense + rng.normal(-1500, 600, n), 0)


SHAPES = {
    shape.__name__.strip("_"): shape
    for shape in (_additive, _proportional, _savings, _segments, _heavy_tailed, _uniform)
}


def bank(shape, customers, seed=0, towns=12):
    """Ordinary profiles. Towns differ in size and in wealth."""
    rng = np.random.default_rng(seed)
    if shape == "simulated":
        return make_customers(customers, rng)
    town = rng.choice(towns, customers, p=rng.dirichlet(np.full(towns, 2)))
    income, expense, balance = SHAPES[shape](rng, customers) * rng.lognormal(0, 0.12, towns)[town]
    homes = rng.uniform((30, -120), (48, -75), (towns, 2))[town] + rng.normal(0, 0.1, (customers, 2))
    return pl.DataFrame(
        {
            "customer_id": [f"c{number}" for number in range(customers)],
            "age": rng.integers(18, 85, customers).astype(float),
            "job": rng.choice(["baker", "clerk", "driver", "nurse"], customers),
            "region": [f"town {number}" for number in town],
            "home_latitude": homes[:, 0],
            "home_longitude": homes[:, 1],
            "annual_income": income,
            "annual_expense": expense,
            "average_balance": balance,
            "credit_limit": 500 * np.ceil(income * rng.uniform(0.15, 0.3, customers) / 500),
        }
    )


def planted_bank(shape, customers, seed=0, share=0.005, towns=12):
    return plant_outliers(bank(shape, customers, seed, towns), seed, share)


def found_shares(profiles, findings):
    """For each planted kind, the share reported as that kind; under None, the share of the rest reported."""
    reported = {(name, found.kind) for found in findings for name in found.members or [found.customer_id]}
    reported |= {(name, None) for name, _ in reported}
    return {
        kind: np.mean([(name, kind) in reported for name in group["customer_id"]])
        for (kind,), group in profiles.group_by("planted")
    }
