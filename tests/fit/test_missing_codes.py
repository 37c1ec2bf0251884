"""A number that stands for a missing value is refused, and real repeated values are not."""

import numpy as np
import pandas as pd
import pytest

import bayestwin as bt
from bayestwin.tables.codes import require_no_codes

RNG = np.random.default_rng(0)
LEVEL, COUNTS = RNG.normal(350, 10, 100).round(2), RNG.poisson(1000, 100)
CODED = {
    "far below": [*LEVEL, -99.99, -99.99],
    "far above": [*LEVEL, 9999, 9999],
    "far above, and not nines": [*LEVEL, 8888, 8888],
    "two codes": [*LEVEL, -888, -888, -777, -777],
    "zero among measurements": [*LEVEL, 0, 0],
    "the only negative value": [*RNG.exponential(200, 100), -99.9, -99.9],
    "temperatures": [*RNG.normal(8, 12, 100), -99.9, -99.9],
    "ratings": [*RNG.integers(1, 6, 100), 99, 99],
    "most rows": [*LEVEL[:5], *[-9999] * 20],
    "beside a single larger code": [*LEVEL, -9999, -99.99, -99.99, -99.99],
    "rain that is mostly zero": [*[0] * 100, *RNG.exponential(5, 30), -888, -888],
    "below ratings": [*RNG.integers(1, 6, 100), -888, -888],
    "a short table": [1.2, 2.3, 2.9, 4.4, 5.1, -1000, -1000],
}
REAL = {
    "counts that are mostly zero": [*[0] * 300, *COUNTS],
    "counts that are sometimes zero": [0, 0, 0, *COUNTS],
    "rare large counts": [*[0] * 100, 1, 1, 2, 40, 40],
    "amounts that are mostly zero": [*[0] * 300, *LEVEL],
    "doses": [0, 1, 10, 100, 1000] * 3,
    "an indicator": [0, 0, 0, 1, 1] * 5,
    "levels about zero": [-1, 0, 1] * 5,
    "one outlier": [*LEVEL, 5000],
    "99 among marks": [*range(40, 97, 3), 99, 99],
    "-9 among temperatures": [*range(-7, 20), -9, -9],
}


@pytest.mark.parametrize("name", CODED)
def test_codes_are_refused_unless_they_are_kept(name):
    column = pd.Series(CODED[name], dtype=float)
    with pytest.raises(ValueError, match=rf"--missing {column.iloc[-1]:g}.*--keep"):
        require_no_codes(column, [])
    require_no_codes(column, list(column.tail(4)))


@pytest.mark.parametrize("name", REAL)
def test_real_values_are_not_taken_for_codes(name):
    column = pd.Series(REAL[name], dtype=float)
    assert column.duplicated().any() or name == "one outlier"
    require_no_codes(column, [])


def test_both_remedies_work_as_the_message_gives_them(cli, tmp_path):
    table = pd.DataFrame({"year": 2000 + np.arange(100) / 12})
    table["ppm"] = (350 - 0.42 * (table.year - 2000) + (LEVEL - 350) / 100).round(2)
    table.loc[[0, 1, 5, 9], "ppm"] = -99.99
    table.to_csv(tmp_path / "co2.csv", index=False)
    with pytest.raises(ValueError, match=r"'ppm' has -99\.99 in rows 2, 3, 7, 11, far outside"):
        bt.fit(tmp_path / "co2.csv", "year", "ppm")
    dropped = bt.fit(tmp_path / "co2.csv", "year", "ppm", missing=-99.99, exact_only=True)
    assert dropped.coefficients["mean"]["year"] == pytest.approx(-0.42, abs=0.02)
    done = cli("fit", "co2.csv", "--x", "year", "--y", "ppm", "--keep", "-99.99", "--exact-only")
    assert (done.returncode, "100 rows used" in done.stdout) == (3, True)
    with pytest.raises(ValueError, match=r"keep is .*give numbers"):
        bt.fit(table, "year", "ppm", keep="all")


def test_the_remedy_spares_the_same_number_in_another_column_and_in_typed_points():
    table = pd.DataFrame({"dose": np.arange(102) % 6, "ppm": [*LEVEL[:99], 0, 0, 350]})
    with pytest.raises(ValueError, match="give --missing ppm=0"):
        bt.fit(table, "dose", "ppm")
    assert bt.fit(table, "dose", "ppm", missing="ppm=0", exact_only=True).rows == 100
    fit = bt.fit(table, "dose", "ppm", missing=0, predict=[0, 1], x_range=(0, 5), exact_only=True)
    assert list(fit.predictions.dose) == [0, 1]
