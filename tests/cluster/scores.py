"""Small tables, and the check of rumor's scores against scikit-learn's."""

import csv
import json
import random
import warnings

import numpy as np
import pytest
from harness import rumor


def write_table(path, rows, classes, seed=0, weights=None, spread=1.0, digits=0):
    """Each class has its own place on a line. Few digits make many rows equal, and so tied."""
    rng = random.Random(seed)
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["x", "y", "label"])
        for index in rng.choices(range(len(classes)), weights, k=rows):
            x, y = rng.gauss(index, spread), rng.gauss(0, 1)
            table.writerow([round(x, digits), round(y, digits), classes[index]])
    return path


def succeed(*args, env=None):
    result = rumor(*args, env=env)
    assert result.returncode == 0, result.stderr
    return result


def train(folder, data, *flags):
    lone = ("--listen", "127.0.0.1:0", "--insecure", "--threads", 1, "--device", "cpu")
    return succeed("run", "--dir", folder, "--data", data, *lone, *flags)


def check_scores(folder, data, *flags, env=None):
    """Returns what `eval --json` says, once that is what scikit-learn makes of `predict`."""
    from sklearn import metrics  # It takes a second to import.

    asked = ("--dir", folder, "--data", data, *flags)
    ours = json.loads(succeed("eval", "--json", *asked, env=env).stdout)
    printed = succeed("predict", "--probabilities", *asked, env=env).stdout
    header, *rows = csv.reader(printed.splitlines())
    names = [entry["name"] for entry in ours["classes"]]
    assert header[3:] == [f"probability_{name}" for name in names]
    truth = np.array([names.index(row["label"]) for row in csv.DictReader(data.open())])
    guesses = np.array([names.index(row[1]) for row in rows])
    probabilities = np.array([row[3:] for row in rows], float)
    labels, present = range(len(names)), np.unique(truth)

    if len(present) == 1:
        auc = None
    elif len(names) == 2:
        auc = metrics.roc_auc_score(truth, probabilities[:, 1])
    elif len(present) == len(names):
        auc = metrics.roc_auc_score(truth, probabilities, multi_class="ovr")
    else:
        auc = np.mean([metrics.roc_auc_score(truth == i, probabilities[:, i]) for i in present])
    with warnings.catch_warnings(action="ignore"):  # Of the absent classes.
        balanced = metrics.balanced_accuracy_score(truth, guesses)
    expected = {
        "samples": len(truth),
        "auc": auc,
        "accuracy": metrics.accuracy_score(truth, guesses),
        "balanced_accuracy": balanced,
        "majority_share": np.bincount(truth).max() / len(truth),
    }
    assert {name: ours[name] for name in expected} == pytest.approx(expected, abs=1e-12)
    assert ours["confusion"] == metrics.confusion_matrix(truth, guesses, labels=labels).tolist()
    precision, recall, _, support = metrics.precision_recall_fscore_support(
        truth, guesses, labels=labels, zero_division=np.nan
    )
    for name, values in (("precision", precision), ("recall", recall), ("samples", support)):
        shown = np.array([entry[name] for entry in ours["classes"]], float)
        np.testing.assert_allclose(shown, values, atol=1e-12, err_msg=name)
    loss = -np.log(probabilities[np.arange(len(truth)), truth]).mean()
    assert ours["eval_loss"] == pytest.approx(loss, rel=1e-4)
    return ours
