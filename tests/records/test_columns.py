import pytest

from cardwatch.records.columns import Column


@pytest.mark.parametrize(
    "values",
    [
        ["a", None, "b", "a"],
        [978, None, "EUR", 978],
        [1, True, 1.0, "1"],
        [False, 0],
        ["a", ["a"], {"a": 1}, "a"],
        [],
    ],
)
def test_distinct_values_stand_for_their_rows_with_the_same_type(values):
    distinct, places = Column(values).distinct()
    assert [(type(distinct[place]), distinct[place]) for place in places] == [(type(v), v) for v in values]


def test_repeated_values_are_listed_once():
    assert Column(["a", None, "b", "a", None]).distinct()[0] == ["a", None, "b"]
    assert Column([978, "EUR", 978]).distinct()[0] == [978, "EUR"]
