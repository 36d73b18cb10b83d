"""The public data sets that the benchmarks read, from a folder of Parquet files."""

from pathlib import Path

import pandas as pd

# File name -> (label, its minority value, columns that are ids, times or leaks of the label).
SETS = {
    "ulb_creditcard": ("Class", 1, ["Time"]),
    "handbook_transactions": (
        "TX_FRAUD",
        1,
        [
            "TRANSACTION_ID",
            "CUSTOMER_ID",
            "TERMINAL_ID",
            "TX_DATETIME",
            "TX_TIME_SECONDS",
            "TX_TIME_DAYS",
            "TX_FRAUD_SCENARIO",
        ],
    ),
    "mammography": ("y", 1, []),
    "annthyroid": ("y", 1, []),
    "bank_marketing": ("y", "yes", ["duration"]),
    "vehicle_insurance_fraud": ("FraudFound_P", 1, ["PolicyNumber"]),
}


def load(folder, name):
    """Features as a data frame, and labels as 0 or 1, in stream order."""
    label, minority, left_out = SETS[name]
    frame = pd.read_parquet(Path(folder) / f"{name}.parquet")
    return frame.drop(columns=[label, *left_out]), (frame[label] == minority).to_numpy(int)
