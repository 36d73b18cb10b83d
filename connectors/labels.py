"""One spelling for each label, whether it comes from a file, a message or a flag."""

import math
import re
from typing import Any

# As pandas, R, SQL exports and spreadsheets write a missing value.
MISSING_TEXT = frozenset(
    ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None", "\\N"]
)
TRUTH_TEXT = {"true": 1, "false": 0}

_WHOLE = re.compile(r"([+-]?\d{1,30})(?:\.0*|,00?)?", re.ASCII)
_DECIMAL = re.compile(r"[+-]?\d*\.\d+", re.ASCII)


def canonical_label(label: Any) -> Any:
    """Give True, "true", 1.0, "1" and " 1.0 " all as 1, and a missing label as None.

    Other text loses its surrounding spaces. Anything else is left for the sampler to judge.
    """
    if isinstance(label, str):
        return _from_text(label.strip())
    if isinstance(label, bool) or (isinstance(label, float) and label.is_integer()):
        return int(label)
    if isinstance(label, float) and math.isnan(label):
        return None
    return label


def _from_text(text: str) -> int | float | str | None:
    if text in MISSING_TEXT:
        return None
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1])
    if _DECIMAL.fullmatch(text):
        return float(text)
    return TRUTH_TEXT.get(text.lower(), text)
