import pytest

import bayestwin as bt


@pytest.fixture(scope="session")
def stan():
    """`bt.from_stan`, where there is a CmdStan."""
    cmdstanpy = pytest.importorskip("cmdstanpy", reason="the stan extra is not installed")
    try:
        cmdstanpy.cmdstan_path()
    except ValueError:
        pytest.skip("CmdStan is not installed")
    return bt.from_stan


@pytest.fixture(scope="session")
def numpyro():
    return pytest.importorskip("numpyro", reason="the numpyro extra is not installed")
