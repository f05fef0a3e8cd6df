"""Unit spellings, and conversion between units of one dimension."""

import re
import unicodedata
from dataclasses import dataclass


@dataclass(frozen=True)
class Conversion:
    """Multiply by `scale`, add `offset`, and divide by the patient's weight in kg if `per_weight`."""

    scale: float = 1
    offset: float = 0
    per_weight: bool = False


_FACTORS_BY_DIMENSION: dict[str, dict[str, float]] = {
    "mass": {
        "kg kgs kilogram kilograms": 1e3,
        "g gm gram grams": 1,
        "mg": 1e-3,
        "ug mcg": 1e-6,
        "ng": 1e-9,
        "pg": 1e-12,
        "lb lbs pound pounds": 453.59237,
        "oz": 28.349523125,
    },
    "volume": {"l liter liters litre litres": 1, "dl": 0.1, "ml cc": 1e-3, "ul mcl mm3 cumm": 1e-6, "nl": 1e-9},
    "moles": {"mol": 1, "mmol": 1e-3, "umol mcmol": 1e-6, "nmol": 1e-9, "pmol": 1e-12},
    "activity": {"u iu unit units": 1, "mu miu milliunits": 1e-3, "uu uiu mcu": 1e-6},
    "time": {"s sec secs second seconds": 1, "min minute": 60, "h hr hour": 3600, "d day": 86400},
    "length": {"m": 1, "cm": 0.01, "mm": 0.001, "in inch inches": 0.0254},
    "pressure": {"mmhg torr": 1, "kpa": 7.500617, "cmh2o cmh20": 0.735559, "mbar hpa": 0.7500617},
    "share": {"fraction": 1, "% percent pct": 0.01},
    "count": {"1 # cells beats breaths insp": 1, "k th thou": 1e3, "mil million": 1e6},
}
_SIMPLE_UNITS = {
    spelling: (dimension, factor)
    for dimension, factors in _FACTORS_BY_DIMENSION.items()
    for spellings, factor in factors.items()
    for spelling in spellings.split()
}
_POWER_OF_TEN = re.compile(r"[x×*]?10[\^*e]?(3|6|9|12)")
_ABBREVIATIONS = {"bpm": "/min", "rpm": "/min", "lpm": "l/min", "mcgkgmin": "mcg/kg/min", "mcgmin": "mcg/min"}
_TO_CELSIUS = {
    **dict.fromkeys(("c", "cel", "celsius"), Conversion()),
    **dict.fromkeys(("f", "fahrenheit"), Conversion(1 / 1.8, -32 / 1.8)),
    **dict.fromkeys(("k", "kelvin"), Conversion(1, -273.15)),
}


def normalize_unit(unit: str) -> str:
    """Return the canonical spelling of `unit`, which is equal for `MG/DL` and `mg / dl`, or `°F` and `Deg. F`."""
    text = unicodedata.normalize("NFKC", unit.replace("º", "°")).casefold().replace("μ", "u").replace(" per ", "/")
    text = re.sub(r"[\s°\[\]{}]|deg(?:rees?)?\.?|\.$", "", text)
    return _ABBREVIATIONS.get(text, text)


def get_dimensions(unit: str) -> tuple[str, ...]:
    """Return the dimension of the numerator of `unit`, followed by those of its denominators."""
    return _parse_unit(unit)[0]


def is_amount_unit(unit: str) -> bool:
    """Return whether `unit` is a recognised unit with no time in it, such as `mg` or `mcg/kg`."""
    return bool(unit) and set(get_dimensions(unit)) <= _FACTORS_BY_DIMENSION.keys() - {"time"}


def find_unit_conversion(source_unit: str, target_unit: str) -> Conversion | None:
    """Return the conversion from `source_unit` to `target_unit`, or None if their dimensions differ."""
    if normalize_unit(target_unit) == "c":
        return _TO_CELSIUS.get(normalize_unit(source_unit))
    target_dimensions, target_factor = _parse_unit(target_unit)
    for unit, per_weight in ((source_unit, False), (f"{normalize_unit(source_unit)}/kg", True)):
        source_dimensions, source_factor = _parse_unit(unit)
        if source_dimensions == target_dimensions:
            return Conversion(source_factor / target_factor, per_weight=per_weight)
    return None


def _parse_unit(unit: str) -> tuple[tuple[str, ...], float]:
    (dimension, factor), *divisors = (_parse_simple_unit(text) for text in normalize_unit(unit).split("/"))
    for _, divisor in divisors:
        factor /= divisor
    return (dimension, *sorted(name for name, _ in divisors)), factor


def _parse_simple_unit(text: str) -> tuple[str, float]:
    """Return the dimension and factor of `text`. An unknown unit is its own dimension, so it matches only itself."""
    if power := _POWER_OF_TEN.fullmatch(text):
        return "count", 10.0 ** int(power[1])
    return _SIMPLE_UNITS.get(text or "1", (f"'{text}'", 1))
