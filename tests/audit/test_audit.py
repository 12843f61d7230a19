import numpy as np
import polars as pl
import pytest

from cardwatch.audit.run import audit
from cardwatch.errors import CardwatchError
from cardwatch.records.alert import grade_of
from tests.support.banks import SHAPES, bank, found_shares, planted_bank

KINDS = ("global", "contextual", "collective")


def assert_floors(profiles, kinds=KINDS, **options):
    result = audit(profiles, **options)
    shares = found_shares(profiles, result.findings)
    assert min(shares[kind] for kind in kinds) >= 0.95 and shares[None] <= 0.02, shares
    return result


def changed(profiles, row, **values):
    chosen = pl.int_range(pl.len()).is_in(np.atleast_1d(row).tolist())
    return profiles.with_columns(
        pl.when(chosen).then(value).otherwise(name).alias(name) for name, value in values.items()
    )


def about(result, customer):
    return {finding.kind: finding for finding in result.findings if finding.customer_id == customer}


@pytest.mark.parametrize("shape", ["simulated", *SHAPES])
def test_finds_each_planted_kind_in_banks_of_every_shape(shape):
    assert_floors(planted_bank(shape, 12_000, seed=5))


@pytest.mark.parametrize(
    "dropped", [("home_latitude", "home_longitude"), ("region",), ("age", "job")], ids="+".join
)
def test_needs_only_some_columns(dropped):
    assert not assert_floors(planted_bank("simulated", 8000, seed=6).drop(dropped)).notes


def test_gaps_make_nobody_strange():
    profiles, rng = planted_bank("proportional", 8000, seed=7), np.random.default_rng(0)
    gaps = {
        name: pl.when(pl.col("planted").is_not_null() | pl.Series(rng.random(8000) > 0.15)).then(name)
        for name in profiles.columns[1:-1]
    }
    assert_floors(profiles.with_columns(**gaps))


@pytest.mark.parametrize("shape", ["simulated", *SHAPES])
def test_an_ordinary_bank_has_few_findings_and_no_groups(shape):
    findings = audit(bank(shape, 6000, seed=8)).findings
    assert len(findings) <= 0.015 * 6000
    assert not [finding for finding in findings if finding.kind == "collective"]


def test_a_richer_town_is_no_group():
    profiles = bank("proportional", 8000)
    money = pl.col("annual_income", "annual_expense", "average_balance", "credit_limit")
    richer = profiles.with_columns(money * pl.when(pl.col("region") == "town 3").then(1.8).otherwise(1))
    assert not [finding for finding in audit(richer).findings if finding.members]


def test_scattered_lookalikes_are_no_group():
    scattered = changed(
        bank("proportional", 5000), range(30), annual_income=15_000.0, annual_expense=90_000.0
    )
    result = audit(scattered)
    assert not [finding for finding in result.findings if finding.members]
    assert all("global" in about(result, f"c{number}") for number in range(30))


def test_a_group_is_found_though_no_member_is_strange_alone():
    profiles, rng = bank("segments", 5000), np.random.default_rng(0)
    profiles = profiles.select("customer_id", "home_latitude", "home_longitude").with_columns(
        annual_income=rng.normal(50_000, 10_000, 5000), annual_expense=rng.normal(30_000, 6000, 5000)
    )
    mild = {"annual_income": 28_000.0, "annual_expense": 43_000.0}
    assert not about(audit(changed(profiles, 0, **mild)), "c0")
    across_the_date_line = pl.Series(np.resize([179.999, -179.999], 5000))
    street = changed(profiles, range(20), **mild, home_latitude=-17.0, home_longitude=across_the_date_line)
    (group,) = [finding for finding in audit(street).findings if finding.members]
    assert set(group.members) == {f"c{number}" for number in range(20)}
    assert {reason.code for reason in group.reasons} == {"annual_income", "annual_expense", "together"}


@pytest.mark.parametrize(
    ("income", "balance", "direction", "suggestion"),
    [(120_000.0, 4000.0, "less", "offer"), (25_000.0, 16_000.0, "more", "monitor")],
)
def test_contextual_findings_have_a_direction_and_the_peers_figure(income, balance, direction, suggestion):
    figures = {"annual_expense": 0.7 * income, "credit_limit": 0.22 * income, "average_balance": balance}
    found = about(audit(changed(bank("proportional", 3000), 0, annual_income=income, **figures)), "c0")
    assert list(found) == ["contextual"]
    assert (found["contextual"].direction, found["contextual"].suggestion) == (direction, suggestion)
    (reason,) = found["contextual"].reasons
    assert (reason.observed, reason.expected) == (balance, pytest.approx(0.15 * income, rel=0.12))


def test_another_behaviour_in_the_context_of_a_job():
    profiles = bank("proportional", 3000).select("customer_id", "job")
    limits = profiles["job"].replace_strict({"baker": 2000, "clerk": 4000, "driver": 8000, "nurse": 16_000})
    profiles = profiles.with_columns(credit_limit=limits * np.random.default_rng(0).lognormal(0, 0.1, 3000))
    result = audit(changed(profiles, 0, job=pl.lit("baker"), credit_limit=9000.0), "credit_limit", ["job"])
    assert (result.findings[0].customer_id, result.findings[0].direction) == ("c0", "more")


def test_a_common_zero_balance_is_not_unlike_nearly_all():
    profiles = changed(bank("proportional", 4000), range(800), average_balance=0.0)
    assert len(audit(profiles).findings) <= 0.02 * 4000


def test_findings_are_graded_ranked_and_the_same_in_any_row_order():
    profiles = planted_bank("simulated", 2000)
    findings = audit(profiles).findings
    assert findings == audit(profiles.sample(fraction=1, shuffle=True, seed=1)).findings
    degrees = [finding.degree for finding in findings]
    assert degrees == sorted(degrees, reverse=True) and np.isfinite(degrees).all()
    assert all(finding.reasons and finding.grade == grade_of(finding.degree) for finding in findings)
    assert audit(profiles, grade="high").findings == [finding for finding in findings if finding.degree >= 4]


def test_a_later_profile_replaces_an_earlier_one():
    profiles = bank("proportional", 500)
    odd = changed(profiles.head(1), 0, annual_income=1e8)
    assert "global" in about(audit(pl.concat([profiles, odd])), "c0")
    assert not about(audit(pl.concat([odd, profiles])), "c0")


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.filterwarnings("error")
def test_any_columns_ties_and_gaps_give_finite_findings(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([40, 150, 600]))
    profiles = planted_bank("simulated", rows, seed, 0.03)
    for name in profiles.columns[2:-1]:
        other = rng.choice([None, profiles[name][0], *([0.0, -50.0] * profiles[name].dtype.is_float())])
        spoiled = pl.Series(rng.random(rows) < rng.choice([0, 0, 0.3, 0.7, 0.97, 1]))
        profiles = profiles.with_columns(pl.when(spoiled).then(pl.lit(other)).otherwise(name).alias(name))
    for finding in audit(profiles).findings:
        assert np.isfinite([[finding.degree, one.observed, one.expected] for one in finding.reasons]).all()


def test_says_what_the_columns_do_not_allow():
    profiles = bank("simulated", 200)
    notes = " ".join(audit(profiles.select("customer_id", "age")).notes)
    assert "No collective findings" in notes and "No contextual findings" in notes
    with pytest.raises(CardwatchError, match="at least 30 customers"):
        audit(profiles.head(10))
