"""Small SVG charts, so that a report needs no script and no plotting library."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from html import escape

WIDTH, HEIGHT = 480, 330
LEFT, RIGHT, TOP, BOTTOM = 62, 448, 14, 282


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    spell: Callable[[float], str] = "{:g}".format
    logarithmic: bool = False

    @classmethod
    def of_shares(cls, title: str, shares: Iterable[float]) -> "Axis":
        """Logarithmic, in percent, over the powers of ten that hold the shares above zero."""
        powers = [math.log10(share) for share in shares if share > 0] or [0.0]
        top = math.ceil(max(powers))
        bottom = max(min(math.floor(min(powers)), top - 1), top - 6)
        return cls(title, 10.0**bottom, 10.0**top, lambda share: f"{share * 100:g}%", True)

    def place(self, value: float) -> float:
        """From 0 to 1 along the axis."""
        value = min(max(value, self.low), self.high)
        if self.logarithmic:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)

    def ticks(self) -> list[float]:
        if self.logarithmic:
            return [self.low * 10**n for n in range(round(math.log10(self.high / self.low)) + 1)]
        rough = (self.high - self.low) / 5
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * n for n in (1, 2, 5, 10) if power * n >= rough * 0.999)
        first, last = math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9)
        return [step * n for n in range(first, last + 1)]


class Chart:
    """Marks are styled by the CSS class `series`, which sets `color`."""

    def __init__(self, across: Axis, up: Axis) -> None:
        self._across, self._up = across, up
        self._marks: list[str] = []

    def line(self, xs: Iterable[float], ys: Iterable[float], series: str, name: str) -> None:
        """A NaN leaves a gap."""
        path, command = [], "M"
        for x, y in zip(xs, ys, strict=True):
            if not math.isnan(y):
                path.append(f"{command}{self._x(x):.1f} {self._y(y):.1f}h0")
            command = "M" if math.isnan(y) else "L"
        self._marks.append(
            f'<path class="{series}" d="{"".join(path)}"><title>{escape(name)}</title></path>'
        )

    def dots(self, xs: Iterable[float], ys: Iterable[float], series: str, name: str) -> None:
        self._marks += [
            f'<circle class="{series}" cx="{self._x(x):.1f}" cy="{self._y(y):.1f}" r="4.5">'
            f"<title>{escape(name)}</title></circle>"
            for x, y in zip(xs, ys, strict=True)
        ]

    def svg(self) -> str:
        across, up = self._across, self._up
        parts: Sequence[str] = [
            f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" '
            f'aria-label="{escape(up.title)} against {escape(across.title)}">',
            *(
                f'<path class="grid" d="M{self._x(tick):.1f} {TOP}V{BOTTOM}"/>'
                + _text(self._x(tick), BOTTOM + 18, across.spell(tick))
                for tick in across.ticks()
            ),
            *(
                f'<path class="grid" d="M{LEFT} {self._y(tick):.1f}H{RIGHT}"/>'
                + _text(LEFT - 7, self._y(tick) + 4, up.spell(tick), anchor="end")
                for tick in up.ticks()
            ),
            _text((LEFT + RIGHT) / 2, HEIGHT - 8, across.title),
            f'<g transform="rotate(-90)">{_text(-(TOP + BOTTOM) / 2, 11, up.title)}</g>',
            *self._marks,
            "</svg>",
        ]
        return "".join(parts)

    def _x(self, value: float) -> float:
        return LEFT + (RIGHT - LEFT) * self._across.place(value)

    def _y(self, value: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * self._up.place(value)


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'
