import gc
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest
from filelock import FileLock

os.environ["MPLBACKEND"] = "agg"
# The tests already use every core, and BLAS's idle threads would spin on them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# The NumPyro models are small, so optimising their code would take longer than running it.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
ROOT = Path(__file__).parents[1]
# A test that uses one of these is slow.
SLOW_FIXTURES = {"browse", "catalogue_run", "numpyro", "stan"}
# The only models that the quick tests may compile. They are two of `check_sampler`'s targets.
COMPILED = ("normal", "bounded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    """The libraries are imported by now. Searching them for garbage again and again would take a
    tenth of the time."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def compiles_only_the_shared_models(request, monkeypatch):
    """Each new structure of model takes Numba several seconds, which only a slow test may spend."""
    if request.node.get_closest_marker("slow"):
        return
    from bayestwin.comparisons.backends.pymc import native

    fingerprint = native._fingerprint

    def guarded(program, numbers):
        if (key := fingerprint(program, numbers)) not in shared_structures(fingerprint):
            pytest.fail(
                f"A quick test may compile only the targets {COMPILED}. Mark this one slow."
            )
        return key

    monkeypatch.setattr(native, "_fingerprint", guarded)


@cache
def shared_structures(fingerprint):
    from bayestwin.comparisons.backends.pymc import native
    from bayestwin.comparisons.studies.samplers.targets import problem_named

    programs = [problem_named(name).density.programs.total for name in COMPILED]
    return {fingerprint(program, native._numbers(program)) for program in programs}


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def outside_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the outside data sets are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def command():
    """Run the command line in a process of its own."""

    def run(*arguments, cwd=None):
        line = [sys.executable, "-m", "bayestwin", *map(str, arguments)]
        return subprocess.run(line, capture_output=True, text=True, cwd=cwd)

    return run


@pytest.fixture(scope="session")
def catalogue_run(command, tmp_path_factory, worker_id):
    """`bayestwin run` of every case, with its draws. One of pytest's processes makes it for all."""
    own = tmp_path_factory.getbasetemp()
    shared = own if worker_id == "master" else own.parent
    folder, record = shared / "catalogue", shared / "catalogue.json"
    with FileLock(shared / "catalogue.lock"):
        if not record.exists():
            done = command("run", "--save-draws", "--out", folder)
            record.write_text(json.dumps([done.returncode, done.stdout, done.stderr]))
    returncode, stdout, stderr = json.loads(record.read_text())
    assert (folder / "results.json").is_file(), stdout + stderr
    return SimpleNamespace(folder=folder, returncode=returncode, stdout=stdout, stderr=stderr)


@pytest.fixture
def start():
    """Start Python as a terminal would: in a group of its own, which Ctrl-C reaches. A background
    job ignores SIGINT, and its children would inherit that."""
    with ExitStack() as stack:

        def run(*arguments):
            process = subprocess.Popen(
                [sys.executable, *map(str, arguments)],
                stderr=subprocess.PIPE,
                text=True,
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield run


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Run the command line in this process, which has already imported PyMC."""
    from bayestwin.cli.main import main

    def run(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["bayestwin", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        stdout, stderr = capsys.readouterr()
        return SimpleNamespace(returncode=stopped.value.code, stdout=stdout, stderr=stderr)

    return run


@pytest.fixture
def no_workers(monkeypatch):
    """`bayestwin check` takes its files in turn, in this process."""

    def in_turn(tasks, *_, **__):
        for name, task in tasks.items():
            try:
                yield name, task()
            except ValueError as error:
                yield name, error

    monkeypatch.setattr("bayestwin.cli.check.each_alone", in_turn)


@pytest.fixture(scope="session")
def stan():
    """Skips a test where there is no CmdStan."""
    cmdstanpy = pytest.importorskip("cmdstanpy", reason="the stan extra is not installed")
    try:
        cmdstanpy.cmdstan_path()
    except ValueError:
        pytest.skip("CmdStan is not installed")


@pytest.fixture(scope="session")
def numpyro():
    return pytest.importorskip("numpyro", reason="the numpyro extra is not installed")


CUT_OFF = """() => [...document.querySelectorAll("body *:not(svg *, math *, select)")]
    .filter(e => getComputedStyle(e).overflowX != "visible" && e.scrollWidth > e.clientWidth + 1)
    .filter(e => !getComputedStyle(e, "::before").content.includes("Scroll sideways"))
    .map(e => e.textContent.slice(0, 60))"""
LINKS = """() => [...document.links].filter(a => !a.href.startsWith("data:"))
    .map(a => a.getAttribute("href"))
    .filter(href => !(href[0] == "#" && document.getElementById(href.slice(1))))"""


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        pytest.skip("Chromium is not on the PATH")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program) as browser,
    ):
        yield browser


@pytest.fixture
def browse(chromium):
    """Open a file in Chromium, with everything unfolded. `faults` are its errors and requests,
    images and links that are broken, and whatever is cut off without a cue."""

    def visit(path, width=1280):
        page = chromium.new_page(viewport={"width": width, "height": 700})
        seen = SimpleNamespace(page=page, requests=[], errors=[])
        page.on("request", lambda r: r.url != path.as_uri() and seen.requests.append(r.url))
        page.on("pageerror", lambda error: seen.errors.append(str(error)))
        page.on("console", lambda m: m.type == "error" and seen.errors.append(m.text))
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        seen.broken_images = page.evaluate(
            "[...document.images].filter(i => !i.naturalWidth || !i.alt).length"
        )
        seen.overflows = page.evaluate("document.documentElement.scrollWidth > innerWidth")
        links = [link for link in page.evaluate(LINKS) if not (path.parent / link).is_file()]
        seen.faults = [
            *seen.requests,
            *seen.errors,
            *["a broken image"] * seen.broken_images,
            *["the page is too wide"] * seen.overflows,
            *(f"cut off: {text}" for text in page.evaluate(CUT_OFF)),
            *(f"no such place: {link}" for link in links),
        ]
        return seen

    yield visit
    for context in chromium.contexts:
        context.close()
