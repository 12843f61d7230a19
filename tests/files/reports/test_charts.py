from xml.etree import ElementTree

import numpy as np
import pytest

from cardwatch.files.reports.axes import Axis, Scale
from cardwatch.files.reports.charts import Series, bars, lines, scatter

HOSTILE = '"><script>alert(1)</script>'


def test_text_stays_text():
    series, axis = [Series(HOSTILE, [1, 2], [3, 4], tips=[HOSTILE] * 2)], Axis(HOSTILE)
    for chart in (lines(series, axis, axis), scatter(series, axis, axis), bars(series, axis, axis, 1)):
        figure = ElementTree.fromstring(chart)
        assert figure.find(".//script") is None
        assert HOSTILE in figure.itertext()


def test_stacked_bars_stand_on_each_other_in_proportion():
    chart = bars([Series("a", [0], [1]), Series("b", [0], [3])], Axis(), Axis(), 1)
    (top, short), (higher, tall) = (
        (float(bar.get("y")), float(bar.get("height"))) for bar in ElementTree.fromstring(chart).iter("rect")
    )
    assert tall / short == pytest.approx(3, rel=0.01)
    assert higher + tall == pytest.approx(top, abs=0.2)


@pytest.mark.parametrize("axis", [Axis(), Axis(log=True), Axis(time=True)])
def test_any_values_fall_on_the_axis_with_a_few_ticks(axis):
    rng = np.random.default_rng(0)
    cases = [[], [0], [5, 5], [0, 1e9], [-3, 9], [1e-9, 2e-9]]
    cases += [10 ** rng.uniform(0, 9) + 10 ** rng.uniform(-2, 9, 2) for _ in range(200)]
    for values in map(np.array, cases):
        scale = Scale(axis, values, 0, 100)
        assert ((scale(values) >= 0) & (scale(values) <= 100)).all()
        labels = [label for _, label in scale.ticks()]
        assert 1 <= len(labels) <= 9, values
