"""The code in the manual runs, and its links lead somewhere."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from stream_resample.connectors.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


# The Kafka pages need a broker and the Spark page a session, so their own tests run them.
@pytest.mark.parametrize(
    "page",
    [
        page
        for page in PAGES
        if python_blocks(page) and not page.name.startswith(("kafka", "spark", "tutorial"))
    ],
    ids=lambda page: page.name,
)
def test_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "page.py"
    blocks = python_blocks(page)
    script.write_text("\n".join(blocks[1:] if page.name == "README.md" else blocks))
    runpy.run_path(str(script), run_name="__main__")


def follow(text):
    """Run a page's commands and programs in their order. Returns what the commands print."""
    names, printed = {}, ""
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if language != "sh":
            exec(code, names)
        for line in code.replace("\\\n", "").splitlines():
            if line.startswith("stream-resample "):
                arguments = shlex.split(line, comments=True)[1:]
                result = CliRunner().invoke(main, arguments, catch_exceptions=False)
                assert result.exit_code == 0, result.output
                printed += result.output
    return names, printed


def test_the_tutorial_can_be_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _, printed = follow((ROOT / "docs" / "tutorial.md").read_text())
    assert "within noise of training on everything: guided, 1:1 (2." in printed
    assert sorted(path.name for path in Path("samples").iterdir()) == [
        "part-00001.parquet",
        "part-00002.parquet",
    ]


def test_the_readmes_first_screen_leads_to_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, _ = follow((ROOT / "README.md").read_text().partition("\n## ")[0])
    assert 0.05 < names["risk"] < 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_river_example_is_calibrated(capsys):
    runpy.run_path(str(ROOT / "examples" / "river_training.py"))
    printed = capsys.readouterr().out
    expected, frauds = map(int, re.search(r"up to (\d+) .* were (\d+)", printed).groups())
    assert expected == pytest.approx(frauds, rel=0.25)
    assert int(re.search(r"caught (\d+)", printed)[1]) > 0.8 * frauds


def test_the_gallery_script_draws_both_sheets(tmp_path):
    runpy.run_path(str(ROOT / "docs" / "gallery.py"))["main"](tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"gallery.png", "overview.png"}
