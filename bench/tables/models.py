"""Each model's chance of class 1 for the test rows."""

from __future__ import annotations

import io
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd  # type: ignore[import-untyped]
from harness import Cluster, finish_together, rumor
from sklearn.compose import make_column_selector, make_column_transformer  # type: ignore[import-untyped]
from sklearn.ensemble import HistGradientBoostingClassifier  # type: ignore[import-untyped]
from sklearn.impute import SimpleImputer  # type: ignore[import-untyped]
from sklearn.linear_model import LogisticRegression  # type: ignore[import-untyped]
from sklearn.pipeline import make_pipeline  # type: ignore[import-untyped]
from sklearn.preprocessing import OneHotEncoder, StandardScaler  # type: ignore[import-untyped]


def _pooled(model: Any, train: pd.DataFrame, test: pd.DataFrame) -> Any:
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    inputs = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    fitted = make_pipeline(inputs, model).fit(train.drop(columns="label"), train["label"])
    return fitted.predict_proba(test.drop(columns="label"))[:, 1]


def logistic(train: pd.DataFrame, test: pd.DataFrame) -> Any:
    return _pooled(LogisticRegression(max_iter=1000), train, test)


def boosting(train: pd.DataFrame, test: pd.DataFrame) -> Any:
    return _pooled(HistGradientBoostingClassifier(random_state=0), train, test)


def federated(sites: Sequence[pd.DataFrame], test: pd.DataFrame, founder: int = 0) -> Any:
    """A node for each site, with the defaults."""
    with tempfile.TemporaryDirectory() as name, Cluster(Path(name), "", device="cpu") as cluster:
        paths = [cluster.folder / f"{i}.csv" for i in range(len(sites))]
        for path, site in zip(paths, sites, strict=True):
            site.to_csv(path, index=False)
        test.to_csv(cluster.folder / "test.csv", index=False)
        first = cluster.start("founder", data=paths.pop(founder), wait_for=len(sites))
        for path in paths:
            cluster.start(f"site-{path.stem}", data=path, seed=first.address)
        finish_together(cluster.nodes)
        printed = rumor("predict", "--dir", first.dir, "--data", cluster.folder / "test.csv")
        printed.check_returncode()
    answers = pd.read_csv(io.StringIO(printed.stdout))
    chosen, chance = answers.iloc[:, 1], answers["probability"]
    return np.where(chosen == 1, chance, 1 - chance)
