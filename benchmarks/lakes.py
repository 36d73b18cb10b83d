"""What many files cost over one file with the same rows, and what a run with --state costs.

python -m benchmarks.lakes handbook_transactions.parquet [--files 2000] [--rows 1000]

The Handbook's rows are repeated, and written as `day=N/part-0`. Times are CPU seconds of the whole
process, with code already compiled.
"""

import multiprocessing
import tempfile
import time
from pathlib import Path

import click

from .files import OURS, formats_option, measure, save

IGNORED = (
    "TRANSACTION_ID,CUSTOMER_ID,TERMINAL_ID,TX_TIME_SECONDS,TX_TIME_DAYS,TX_FRAUD_SCENARIO,day"
)


def write(data, folder, format, files, rows):
    import numpy as np
    import pandas as pd

    frame = pd.read_parquet(data)
    frame = frame.iloc[np.arange((files + 1) * rows) % len(frame)]
    frame = frame.assign(TRANSACTION_ID=np.arange(len(frame)))
    for day in range(files + 1):
        (place := folder / ("lake" if day < files else "later") / f"day={day}").mkdir(parents=True)
        save(frame[day * rows : (day + 1) * rows], place / f"part-0.{format}")
    save(frame.assign(day=np.arange(len(frame)) // rows)[:-rows], folder / f"one.{format}")


def runs(folder, format, method):
    def run(source, output, *flags):
        job = ["--label", "TX_FRAUD", "--method", method, "--ignore", IGNORED, "--seed", 1, "-q"]
        return measure(*OURS, "file", *source, "-o", f"{folder}/{output}", *job, *flags)

    lake, later, out = folder / "lake", folder / "later", f"out.{format}"
    state = [f"{method}/", "--state", folder / f"{method}.state"]
    run([later], out)
    return {
        "one file": run([folder / f"one.{format}"], out),
        "folder": run([lake], out),
        "first --state": run([lake], *state),
        "one file more": run([lake, later], *state),
    }


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--files", default=2000)
@click.option("--rows", default=1000, help="In each file.")
@click.option("--method", "methods", multiple=True, default=["random", "soft-nearmiss"])
@formats_option
def main(data, files, rows, methods, formats):
    for format in formats:
        with tempfile.TemporaryDirectory() as name:
            # In a process of its own, since a child's peak memory starts at its parent's.
            job = data, Path(name), format, files, rows
            (writer := multiprocessing.Process(target=write, args=job)).start()
            writer.join()
            time.sleep(3)  # a file that is newer has its digest taken again by the next run
            for method in methods:
                usage = runs(Path(name), format, method)
                each = (usage["folder"].cpu - usage["one file"].cpu) / files * 1000
                cells = (f"{k} {u.cpu:5.2f} s {u.megabytes:3.0f} MiB" for k, u in usage.items())
                click.echo(f"{format:8}{method:14}{' | '.join(cells)} | {each:.1f} ms a file")


if __name__ == "__main__":
    main()
