"""What a file costs when a class is marked, against a `bayestwin check` of its own.

python benchmarks/marking.py
"""

import csv
import tempfile
from collections import Counter
from pathlib import Path

from measure import measure

FILES = 30
DATA = """
import numpy as np
x, y = np.array([0.0, 1.0, 2.0, 3.0]), np.array([1.1, 2.9, 5.2, 6.8])
design = np.column_stack([x, np.ones_like(x)])
"""
MODEL = """
import pymc as pm
with pm.Model() as model:
    pm.Normal("y", pm.math.dot(design, pm.Normal("w", 0, 3, shape=2)), 0.2, observed=y)
"""
CLAIM = """
from scipy import linalg, stats
factor = linalg.cho_factor(design.T @ design / {noise} + np.eye(2) / 9)
mean = linalg.cho_solve(factor, design.T @ y / {noise})
claim = {{"w": stats.multivariate_normal(mean, linalg.cho_solve(factor, np.eye(2)))}}
"""


def main(folder):
    def check(*arguments):
        return measure("-m", "bayestwin", "check", *arguments, "--out", folder, statuses=(0, 1))

    def write(name, text):
        (folder / name).write_text(DATA + text)
        return folder / name

    own = write("own.py", MODEL + CLAIM.format(noise=0.04))
    # Every third answer uses the sd as the variance.
    answers = [write(f"{i}.py", CLAIM.format(noise=0.04 if i % 3 else 0.2)) for i in range(FILES)]
    check(own)  # To fill the caches.
    alone, together = check(own), check(*answers, "--model", write("key.py", MODEL))
    with (folder / "marks.csv").open(encoding="utf-8") as marks:
        print(dict(Counter(row["verdict"] for row in csv.DictReader(marks))))
    for name, found in (("one file alone", alone), (f"{FILES} files marked", together)):
        print(f"{name}: {found['process']:.1f} s, {found['peak GB']:.2f} GB")
    print(f"each costs {together['process'] / FILES / alone['process']:.2f} of a check of its own")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
