"""What `compare` says about arguments that it cannot use."""

import sys

import pytest
from river import linear_model
from sklearn.linear_model import LogisticRegression

from stream_resample import SettingsError, compare

EVENTS = [({"a": n % 7 + (n % 20 == 0) * 2.5}, int(n % 20 == 0)) for n in range(600)]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"seeds": 10**30}, "at most 1,000"),
        ({"seeds": "3"}, "seeds must"),
        ({"warm_up": None}, "warm_up is a share"),
        ({"label_delay": 10**30}, "no event would be learned"),
        ({"events": "payments.csv"}, "pairs of a dict and a label"),
        ({"events": [x for x, _ in EVENTS]}, "pairs of a dict and a label"),
        ({"events": [(x | {"f": lambda: 1}, y) for x, y in EVENTS]}, "cannot be stored"),
        ({"samplers": [3]}, "samplers must"),
        ({"model": 3}, "model must"),
        ({"model": linear_model.LinearRegression()}, "model must"),
        ({"model": LogisticRegression}, "an instance"),
    ],
)
def test_a_mistake_is_named(given, message):
    with pytest.raises(SettingsError, match=message):
        compare(**{"events": EVENTS, "samplers": "random"} | given)


def test_a_model_whose_module_is_broken(tmp_path, monkeypatch):
    (tmp_path / "broken_model.py").write_text("def (")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(SettingsError, match=r"cannot load the model.*SyntaxError"):
        compare(EVENTS, model="broken_model:X")


@pytest.mark.parametrize("name", ["lightgbm", "xgboost"])
def test_a_missing_library_says_how_to_install_it(name, monkeypatch):
    monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(SettingsError, match=f"the model {name} needs .* pip install"):
        compare(EVENTS, model=name)


def test_no_larger_budget_is_advised_when_everything_was_kept():
    assert "smaller budget" in compare(EVENTS, "random", keep=1, seeds=1).verdict()
