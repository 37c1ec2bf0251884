import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

os.environ["MPLBACKEND"] = "agg"
# The tests already use every core, and BLAS's idle threads would spin on them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"(?ms)^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Whatever opens a browser is in the slow tier."""
    for item in items:
        if "browse" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.slow)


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
    from bayestwin.cli import main

    def run(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["bayestwin", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        stdout, stderr = capsys.readouterr()
        return SimpleNamespace(returncode=stopped.value.code, stdout=stdout, stderr=stderr)

    return run


@pytest.fixture
def run_examples(capsys, monkeypatch, tmp_path):
    """Run a page's Python blocks in turn. Where it shows an output, give that beside the real."""

    def run(page):
        monkeypatch.chdir(tmp_path)
        text, namespace, outputs = page.read_text("utf-8"), {"__name__": "example"}, []
        examples = EXAMPLE.findall(text)
        assert len(examples) == text.count("```python") > 0
        for code, shown in examples:
            exec(compile(code, page.name, "exec"), namespace)
            outputs.append((capsys.readouterr().out, shown))
        return [(printed, shown) for printed, shown in outputs if shown]

    return run


CUT_OFF = """() => [...document.querySelectorAll("body *:not(svg *, math *, select)")]
    .filter(e => getComputedStyle(e).overflowX != "visible" && e.scrollWidth > e.clientWidth + 1)
    .filter(e => !getComputedStyle(e, "::before").content.includes("Scroll sideways"))
    .map(e => e.textContent.slice(0, 60))"""
LINKS = """() => [...document.links].filter(a => !a.href.startsWith("data:"))
    .map(a => a.getAttribute("href"))
    .filter(href => !(href[0] == "#" && document.getElementById(href.slice(1))))"""


@pytest.fixture
def browse():
    """Open a file in Chromium, with everything unfolded. `faults` are its errors and requests,
    images and links that are broken, and whatever is cut off without a cue."""
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)

        def visit(path, width=1280):
            page = browser.new_page(viewport={"width": width, "height": 700})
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
        browser.close()
