"""`stream-resample demo`"""

import csv
import functools
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from stream_resample.durations import duration_text
from stream_resample.methods import DEFAULT_METHOD, build_sampler
from stream_resample.simulator import simulate_chargebacks, simulate_transactions

from .compare import report_option, run_comparison

METHODS = ("random", "nearmiss", "soft-nearmiss")
EVENTS_PER_HOUR_OF_WAIT = 1_250  # so that the wait is a seventh of the whole period


@click.command("demo", context_settings={"show_default": True})
@click.option("--events", type=click.IntRange(2_000), default=60_000, help="How many to simulate.")
@click.option("--seed", default=0, help="Of the simulator and the samplers.")
@click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write demo-transactions.csv, demo-chargebacks.csv and demo.ckpt here, and keep them.",
)
@report_option
def command(events: int, seed: int, folder: Path | None, report: str | None) -> None:
    """Go from simulated card transactions and chargebacks to a model, and compare samplers."""
    from stream_resample.late_labels.join import LabelJoin

    from ..file_training import train_file
    from ..files import LabelFile
    from ..iterators import join_labels

    say = functools.partial(click.echo, err=report == "-")
    wait = events // EVENTS_PER_HOUR_OF_WAIT * 3600
    join = LabelJoin(
        key="transaction_id", time="time", wait=wait, label="fraud", label_time="reported_at"
    )
    reports = list(
        simulate_chargebacks(simulate_transactions(events, seed), seed, median_delay=wait / 4)
    )

    def transactions() -> Iterable[dict[str, Any]]:
        return (x for x, _ in simulate_transactions(events, seed))

    say(
        f"{events:,} simulated card transactions have no labels, and {len(reports):,} chargebacks "
        "come late.\nAbout 1% is fraud, with drift. The first run also compiles.\n\n"
        "$ stream-resample train demo-transactions.csv --label fraud --time time \\\n"
        "    --labels demo-chargebacks.csv --key transaction_id --label-time reported_at "
        f"--wait {duration_text(wait)} \\\n    --checkpoint demo.ckpt --seed {seed}"
    )
    with ExitStack() as stack:
        folder = folder or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(parents=True, exist_ok=True)
        source = _write(transactions(), folder / "demo-transactions.csv")
        labels = LabelFile(_write(reports, folder / "demo-chargebacks.csv"), join)
        (checkpoint := folder / "demo.ckpt").unlink(missing_ok=True)
        sampler = build_sampler(DEFAULT_METHOD, time="time", seed=seed)
        say(train_file(sampler, source, checkpoint, label="fraud", labels=labels))

    say(
        "\nThe same events through other samplers, each at 5 legitimate events to a fraud. "
        "An event is scored\nwhen it happens, and learned when it matures.\n"
    )
    samplers = {name: build_sampler(name, majority_per_minority=5, time="time") for name in METHODS}
    title = "Samplers compared on simulated transactions"
    pairs = join_labels(transactions(), reports, join)
    run_comparison(pairs, samplers, report, title, seeds=[seed], label_delay=f"{wait}s")
    say(
        "\nAP is average precision: higher is better. A score/rate near 1 means calibrated scores."
        "\nOn your own data: stream-resample compare FILE --label COLUMN --report report.html"
    )


def _write(records: Iterable[dict[str, Any]], path: Path) -> Path:
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        for number, record in enumerate(records):
            writer.writerows([record, record.values()] if number == 0 else [record.values()])
    return path
