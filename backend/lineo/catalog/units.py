"""Which spellings mean one unit, and how temperatures convert."""

import re
from functools import lru_cache

_NAMES = {
    "K": r"kelvins?|(deg(rees?)?|°)[ _]?k(elvin)?",
    "degC": r"celsius|℃|(deg(rees?)?|°)[ _]?c(elsius)?",
    "degF": r"fahrenheit|(deg(rees?)?|°)[ _]?f(ahrenheit)?",
    "m": r"met(er|re)s?",
    "mm": r"millimet(er|re)s?",
    "cm": r"centimet(er|re)s?",
    "km": r"kilomet(er|re)s?",
    "kg": r"kilograms?",
    "s": r"sec(ond)?s?",
    "h": r"hr|hours?",
    "d": r"days?",
    "Pa": r"pascals?",
    "hPa": r"hectopascals?|mbar|millibars?",
    "W": r"watts?",
    "dB": r"db|decibels?",
    "%": r"percent",
    "1": r"dimensionless|unitless|fraction|\(0 ?- ?1\)",
}
_FACTOR = re.compile(r"(/?) ?([A-Za-z]+)(-?\d)?[ .*]?")
_KELVIN = {"K": (1.0, 0.0), "degC": (1.0, 273.15), "degF": (5 / 9, 459.67 * 5 / 9)}


def _symbol(name: str) -> str:
    return next((symbol for symbol, names in _NAMES.items() if re.fullmatch(names, name, re.I)), name)


@lru_cache(maxsize=256)
def canonical(units: str) -> str:
    """The same for `m/s`, `m s-1` and `metres s**-1`. What is not understood stays as it is."""
    text = re.sub(r"\*\*|\^", "", _symbol(units.strip()))
    factors = list(_FACTOR.finditer(text))
    if sum(len(factor[0]) for factor in factors) < len(text):
        return text
    powers = sorted((_symbol(each[2]), int(each[3] or 1) * (-1 if each[1] else 1)) for each in factors)
    return " ".join(symbol if power == 1 else f"{symbol}{power}" for symbol, power in powers)


def conversion(source: str | None, target: str | None) -> tuple[float, float] | None:
    """The factor and the offset from one unit of temperature to another."""
    own, other = (_KELVIN.get(canonical(each or "")) for each in (source, target))
    return (own[0] / other[0], (own[1] - other[1]) / other[0]) if own and other and own != other else None
