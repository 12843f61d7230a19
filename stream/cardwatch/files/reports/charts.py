"""Charts as inline SVG. All text is escaped, so it may come from the input."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from cardwatch.files.reports.axes import Axis, Scale

HALF, WIDE = (540, 290), (1120, 250)  # sizes for a card that fills half a row, or a whole one
_LEFT, _RIGHT, _TOP, _BOTTOM = 58, 22, 10, 42


@dataclass(frozen=True)
class Series:
    """`colour` names a class in page.css: main, plain, faint, or a grade. `tips` show on hovering."""

    name: str
    x: ArrayLike
    y: ArrayLike
    colour: str = "main"
    tips: Sequence[str] = ()
    radius: float = 3


def lines(series: Sequence[Series], x: Axis, y: Axis, size: tuple[int, int] = HALF) -> Markup:
    def draw(one: Series, across: np.ndarray, up: np.ndarray) -> Iterable[Markup]:
        points = " ".join(f"{left:.1f},{top:.1f}" for left, top in zip(across, up, strict=True))
        yield Markup('<polyline points="{}"/>').format(points)
        if len(across) == 1:
            yield from _dots(one, across, up)

    return _chart(series, x, y, size, draw)


def scatter(series: Sequence[Series], x: Axis, y: Axis, size: tuple[int, int] = HALF) -> Markup:
    """One element for each point: sample large series first."""
    return _chart(series, x, y, size, _dots)


def bars(series: Sequence[Series], x: Axis, y: Axis, step: float, size: tuple[int, int] = WIDE) -> Markup:
    """Series with the same `x`, stacked from the first upwards. A bar runs from its x to x + `step`."""
    starts = np.asarray(series[0].x, float)
    tops = np.cumsum([np.asarray(one.y, float) for one in series], axis=0)
    x = replace(x, limits=(starts.min(), starts.max() + step) if len(starts) else None)
    y = replace(y, limits=(0, 1.04 * tops.max(initial=1)))
    slot = (size[0] - _LEFT - _RIGHT) * step / (x.limits[1] - x.limits[0]) if x.limits else 0
    width = min(0.84 * slot, 90)
    floor = np.full(len(starts), float(size[1] - _BOTTOM))

    def draw(one: Series, across: np.ndarray, up: np.ndarray) -> Iterable[Markup]:
        bar = Markup('<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}">{}</rect>')
        for at in np.flatnonzero(up < floor).tolist():
            yield bar.format(
                across[at] + (slot - width) / 2, up[at], width, floor[at] - up[at], _tip(one, at)
            )
        floor[:] = up

    return _chart([replace(one, y=top) for one, top in zip(series, tops, strict=True)], x, y, size, draw)


def _dots(one: Series, across: np.ndarray, up: np.ndarray) -> Iterable[Markup]:
    dot = Markup('<circle cx="{:.1f}" cy="{:.1f}" r="{}">{}</circle>')
    for at in np.flatnonzero(np.isfinite(across + up)).tolist():
        yield dot.format(across[at], up[at], one.radius, _tip(one, at))


def _tip(one: Series, at: int) -> Markup:
    return Markup("<title>{}</title>").format(one.tips[at]) if len(one.tips) else Markup()


def _chart(
    series: Sequence[Series],
    x: Axis,
    y: Axis,
    size: tuple[int, int],
    draw: Callable[[Series, np.ndarray, np.ndarray], Iterable[Markup]],
) -> Markup:
    xs, ys = [np.asarray(one.x, float) for one in series], [np.asarray(one.y, float) for one in series]
    across = Scale(x, np.concatenate(xs), _LEFT, size[0] - _RIGHT)
    up = Scale(y, np.concatenate(ys), size[1] - _BOTTOM, _TOP)
    marks = Markup().join(
        Markup('<g class="marks {}">{}</g>').format(one.colour, Markup().join(draw(one, across(a), up(b))))
        for one, a, b in zip(series, xs, ys, strict=True)
    )
    legend = Markup().join(
        Markup('<span><i class="{}"></i>{}</span>').format(one.colour, one.name)
        for one, values in zip(series, xs, strict=True)
        if one.name and len(values)
    )
    return Markup(
        '<figure><figcaption>{}</figcaption><svg viewBox="0 0 {} {}" role="img" aria-label="{} by {}">'
        "{}{}</svg></figure>"
    ).format(legend, *size, y.label, x.label or "time", _grid(across, up, size), marks)


def _grid(across: Scale, up: Scale, size: tuple[int, int]) -> Markup:
    right, bottom = size[0] - _RIGHT, size[1] - _BOTTOM
    line = Markup('<path d="M{:.1f} {:.1f}{}"/>')
    text = Markup('<text transform="translate({:.1f} {:.1f}) rotate({})" text-anchor="{}">{}</text>')
    parts = [
        line.format(_LEFT, bottom, f"H{right}"),
        text.format((_LEFT + right) / 2, size[1] - 5, 0, "middle", across.axis.label),
        text.format(12, (_TOP + bottom) / 2, -90, "middle", up.axis.label),
    ]
    for top, label in up.ticks():
        parts += [line.format(_LEFT, top, f"H{right}"), text.format(_LEFT - 7, top + 4, 0, "end", label)]
    for left, label in across.ticks():
        parts += [line.format(left, bottom, "v5"), text.format(left, bottom + 18, 0, "middle", label)]
    return Markup('<g class="grid">{}</g>').format(Markup().join(parts))
