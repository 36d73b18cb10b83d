import re
import runpy
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def printed_by(name, capsys):
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    return capsys.readouterr().out


def test_iterators(capsys):
    printed = printed_by("iterators.py", capsys)
    assert printed.count("set aside") == 4
    assert len(re.findall(r"kept [12],\d{3} of 20,000", printed)) == 2


def test_lightgbm_on_a_sample_ranks_as_on_everything_and_is_calibrated(capsys):
    printed = printed_by("lightgbm_from_file.py", capsys)
    sampled, over_rate, everything, _ = map(float, re.findall(r"\d\.\d+", printed))
    assert sampled > everything - 0.03
    assert 0.8 < over_rate < 1.25
