"""`stream-resample train`."""

from pathlib import Path
from typing import Any

import click

from stream_resample.methods import DEFAULT_METHOD

from .kafka_options import (
    allow_imports_from_working_directory,
    cluster_options,
    input_options,
    run_options,
    running,
)
from .sampler_options import METHOD_HELP, SamplerSettings, settings_options


@click.command("train")
@cluster_options
@input_options
@click.option(
    "--checkpoint",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="Holds model, sampler and offsets. Training resumes from it.",
)
@click.option("--checkpoint-interval", default=10.0, show_default=True, metavar="SECONDS")
@click.option(
    "--model",
    metavar="NAME",
    help="lightgbm, a river model such as tree or forest, or yours as MODULE:ATTRIBUTE.  "
    "[default: logistic regression]",
)
@click.option("--skip-expired", is_flag=True, help="Go on if unread events have expired.")
@run_options
@click.option(
    "--method",
    metavar="NAME",
    help=f"{METHOD_HELP}  [default: guided for lightgbm, otherwise {DEFAULT_METHOD}]",
)
@settings_options
def command(
    method: str | None,
    settings: SamplerSettings,
    stop_at_end: bool,
    no_flush: bool,
    metrics_port: int | None,
    metrics_host: str,
    **job: Any,
) -> None:
    """Train a model on a Kafka topic, through a sampler.

    Each event is scored before it is learned, and learned once, however the process ends.
    """
    from ..kafka import KafkaTrainer

    allow_imports_from_working_directory()
    if job["model"] == "lightgbm" and not (method or settings.method):
        method = "guided"
    trainer = KafkaTrainer(settings.build(method), **job)
    with running(trainer, metrics_port, metrics_host):
        trainer.run(stop_at_end=stop_at_end, flush=not no_flush)
