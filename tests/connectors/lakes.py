"""Folders of files, written without the code under test."""

from itertools import pairwise
from pathlib import Path

from .tables import load, save

SEEDED = ["--label", "fraud", "--seed", 1]
KEEP_ALL = ["--label", "fraud", "--method", "class-weights", "--minority", 1]


def put(rows, name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return save(rows, name)


def pieces(rows, *cuts):
    return [rows[start:end] for start, end in pairwise([0, *cuts, len(rows)])]


def column(name, field):
    return [row.get(field) for row in load(name)]


def filled(*names):
    """The rows of some outputs, in which an empty column and an absent one are alike."""
    rows = [row for name in names for row in load(name)]
    return [{key: value for key, value in row.items() if value not in (None, "")} for row in rows]
