"""A Stan program: compiled once by CmdStanPy, and then kept running to answer for its density."""

import hashlib
import logging
import os
import re
import shutil
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np

from bayestwin.analytic.distribution import Array

HEADER = Path(__file__).with_name("answers.hpp")
READY = b"bayestwin is ready\n"


class Ask(IntEnum):
    """The requests of `answers.hpp`."""

    PARAMETERS, EVERYTHING, POSITION, DENSITY, UNCONSTRAINED_DENSITY, GRADIENT = range(6)


@contextmanager
def cmdstan() -> Iterator[Any]:
    """The module `cmdstanpy`, with its log silenced. Raises ValueError if it cannot work."""
    try:
        import cmdstanpy
    except ImportError:
        raise ValueError(
            "A Stan model needs CmdStanPy, which is not installed: pip install 'bayestwin[stan]'."
        ) from None
    try:
        cmdstanpy.cmdstan_path()
    except ValueError:
        raise ValueError(
            "CmdStan was not found. Install it, with `conda install -c conda-forge cmdstan` or "
            "`install_cmdstan`, or set the environment variable CMDSTAN to its folder."
        ) from None
    log = logging.getLogger("cmdstanpy")
    was_disabled, log.disabled = log.disabled, True
    try:
        yield cmdstanpy
    finally:
        log.disabled = was_disabled


def compiled(file: Path) -> Path:
    """The executable, which is kept in the user's cache folder under a hash of the program."""
    with cmdstan() as library:
        home = Path(library.cmdstan_path())
        # Translating takes a moment. It finds any error, and takes in the files that are included.
        translated = _translated(home, file)
        key = hashlib.sha256(repr((translated, HEADER.read_bytes(), str(home))).encode())
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "bayestwin")
        executable = cache / f"stan-{key.hexdigest()[:32]}"
        if executable.exists():
            return executable
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "program.stan")
            copy.write_text(translated, "utf-8")
            try:
                made = library.compile_stan_file(
                    copy, cpp_options=_own_compiler(home), user_header=shutil.copy(HEADER, folder)
                )
            except (ValueError, RuntimeError) as error:
                raise ValueError(
                    f"{file} is valid Stan, but CmdStan could not build it. Check that a C++ "
                    f"compiler and make are installed. It said: {str(error)[-800:]}"
                ) from None
            # Another process must never find half a file.
            os.replace(shutil.copy(made, cache / Path(folder).name), executable)
    return executable


def _own_compiler(home: Path) -> dict[str, str]:
    """conda-forge's CmdStan links only with the compiler that is installed beside it."""
    compiler = next(home.parent.glob("*-conda-*-c++"), None)
    return {"CXX": str(compiler)} if compiler else {}


def _translated(home: Path, file: Path) -> str:
    """The program in one piece and in Stan's own format. Raises ValueError if it is not valid."""
    stanc: list[Any] = [home / "bin" / "stanc", f"--include-paths={file.resolve().parent}", file]
    for options in (["--info"], ["--auto-format", "--canonicalize=includes,strip-comments"]):
        done = subprocess.run([*stanc, *options], capture_output=True, encoding="utf-8")
        if done.returncode:
            raise ValueError(f"{file} does not compile. Correct it:\n{done.stderr.strip()}")
    return done.stdout


class Program:
    """An executable with its data. `parameters`, `everything` and `position` are Stan's names for
    the numbers of each kind of row, such as "theta.2.1". Raises ValueError for unsuitable data."""

    def __init__(self, executable: Path, data: Mapping[str, Any]) -> None:
        self.executable, self.data = executable, data
        self._turn, self._owner = threading.Lock(), os.getpid()
        environment = os.environ | {"BAYESTWIN_ANSWER": "1"}
        pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with tempfile.TemporaryDirectory() as folder, cmdstan() as library:
            library.write_stan_json(f"{folder}/data.json", data)
            line: list[Any] = [executable, "diagnose", "data", "file=data.json", "random", "seed=0"]
            process: Any = subprocess.Popen(
                line, cwd=folder, env=environment, stderr=subprocess.STDOUT, **pipes
            )
            weakref.finalize(self, _stop, process, self._owner)
            self._asking: Any = process.stdin
            self._answers: Any = process.stdout
            said: list[bytes] = []
            while (text := self._answers.readline()) != READY:
                if not text:
                    raise _refused(b"".join(said).decode(errors="replace"), data)
                said.append(text)
        self.parameters, self.everything, self.position = (
            self._answers.readline().decode().split() for _ in range(3)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, (self.executable, self.data)

    def __call__(self, request: Ask, rows: Array) -> Array:
        """A row of answers for each row."""
        widths = {Ask.PARAMETERS: self.parameters, Ask.EVERYTHING: self.everything}
        widths |= {Ask.POSITION: self.position, Ask.GRADIENT: self.position}
        answers = np.empty((len(rows), len(widths[request]) if request in widths else 1))
        message = np.append([request, *rows.shape, answers.shape[1]], rows).astype(float)
        with self._turn:
            try:
                self._asking.write(message.tobytes())
                self._asking.flush()
                complete = self._answers.readinto(answers.ravel().view(np.uint8)) == answers.nbytes
            except BaseException:
                self._asking.close()  # What is left of an answer must not pass for the next one.
                raise
        if not complete:
            raise ValueError("The Stan program stopped unexpectedly. Call bt.from_stan again.")
        return answers


def _stop(process: subprocess.Popen[bytes], owner: int) -> None:
    if os.getpid() == owner:
        with suppress(OSError), process:
            process.kill()


def _refused(output: str, data: Mapping[str, object]) -> ValueError:
    if (missing := re.search(r"variable name=(\w+)", output)) and missing[1] not in data:
        return ValueError(
            f"The Stan program needs `{missing[1]}`, which is not in its data. Give every variable "
            "of its data block, in a dict or a JSON file (on the command line, with --data)."
        )
    reason = output.partition("Exception: ")[2] or output[-500:]
    reason = re.sub(r"\s*\(in '[^)]*\)", "", " ".join(reason.split()))
    return ValueError(
        f"The Stan program refused its data: {reason}. Indices there are Stan's, and count from 1. "
        "Make the data match its data block."
    )
