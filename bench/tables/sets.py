"""The public tables, each with a column `label` of 0 and 1, and their division among sites."""

from __future__ import annotations

import io
from pathlib import Path

import numpy as np
import pandas as pd  # type: ignore[import-untyped]
from sklearn.model_selection import train_test_split  # type: ignore[import-untyped]

# Each KEEL table, and the class that counts as 1.
PUBLIC = {
    "haberman": "positive",
    "ionosphere": "b",
    "saheart": "1",
    "wdbc": "M",
    "crx": "positive",
    "pima": "positive",
    "mammographic": "1",
    "splice": "N",
    "page-blocks0": "positive",
    "kr-vs-k": "draw",
}
HOSPITALS = ("cleveland", "hungarian", "switzerland", "va")
HEART_COLUMNS = [
    "age",
    "sex",
    "cp",
    "trestbps",
    "chol",
    "fbs",
    "restecg",
    "thalach",
    "exang",
    "oldpeak",
    "slope",
    "ca",
    "thal",
]
SITE_SHARES = (0.6, 0.3, 0.1)


def public(folder: Path, name: str) -> pd.DataFrame:
    lines = (folder / name / f"{name}.dat").read_text().splitlines()
    rows = "\n".join(line for line in lines if not line.startswith("@"))
    table = pd.read_csv(io.StringIO(rows), header=None, skipinitialspace=True)
    label = table.pop(table.columns[-1]).astype(str).str.strip() == PUBLIC[name]
    return table.add_prefix("x").assign(label=label.astype(int))


def heart(folder: Path, complete: bool) -> list[pd.DataFrame]:
    """A table for each hospital. `complete` keeps ten columns, and the rows that have them all."""
    sites = []
    for hospital in HOSPITALS:
        path = folder / f"processed.{hospital}.data"
        table = pd.read_csv(path, names=[*HEART_COLUMNS, "label"], na_values="?")
        table["label"] = (table["label"] > 0).astype(int)
        sites.append(table[[*HEART_COLUMNS[:10], "label"]].dropna() if complete else table)
    return sites


def split(table: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Two thirds to train on, and a third to score."""
    strata = table["label"] if table["label"].value_counts().min() > 1 else None
    train, test = train_test_split(table, test_size=1 / 3, random_state=seed, stratify=strata)
    return train, test


def divide(table: pd.DataFrame, seed: int) -> list[pd.DataFrame]:
    """Sites of unequal size, whose shares of the classes differ too."""
    order = np.argsort(
        table["label"].to_numpy() + np.random.default_rng(seed).normal(size=len(table))
    )
    ends = np.cumsum([0, *SITE_SHARES]) * len(table)
    return [
        table.iloc[np.sort(order[round(start) : round(end)])]
        for start, end in zip(ends[:-1], ends[1:], strict=True)
    ]
