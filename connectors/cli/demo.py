"""`stream-resample demo`"""

import click

from stream_resample.methods import build_sampler
from stream_resample.simulator import simulate_transactions

from .compare import report_option, run_comparison

METHODS = ("random", "nearmiss", "soft-nearmiss")


@click.command("demo", context_settings={"show_default": True})
@click.option("--events", type=click.IntRange(2_000), default=60_000, help="How many to simulate.")
@click.option("--seed", default=0, help="Of the simulator and the samplers.")
@report_option
def command(events: int, seed: int, report: str | None) -> None:
    """Train a river model on simulated card transactions, with and without resampling."""
    click.echo(
        f"Training on {events:,} simulated card transactions: about 1% fraud, with drift.\n"
        "Each sampler aims at 5 legitimate events for each fraud. The first run also compiles.\n",
        err=report == "-",
    )
    samplers = {method: build_sampler(method, majority_per_minority=5) for method in METHODS}
    title = "Samplers compared on simulated transactions"
    run_comparison(simulate_transactions(events, seed), samplers, report, title, seeds=[seed])
    click.echo(
        "\nAP is average precision: higher is better. A score/rate near 1 means calibrated scores."
        "\nOn your own data: stream-resample compare FILE --label COLUMN --report report.html",
        err=report == "-",
    )
