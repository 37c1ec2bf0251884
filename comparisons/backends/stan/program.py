"""A Stan program: compiled once by CmdStanPy, and then kept running to answer for its density."""

import hashlib
import json
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np

from bayestwin.analytic.distribution import Array

HEADER = Path(__file__).with_name("answers.hpp")
READY = b"bayestwin is ready\n"
# The first CmdStan with all that `answers.hpp` calls.
OLDEST = (2, 35)
LONGEST_REASON = 600


@dataclass(frozen=True)
class Source:
    """A program as stanc reads it: its `text`, in one piece and with no comments, and what
    `stanc --info` says of its variables and of the functions that it calls."""

    name: str
    text: str
    info: Mapping[str, Any]

    def type_of(self, variable: str) -> str:
        """One of "int", "real", "complex" or "tuple", for the numbers of an array too."""
        blocks = ("inputs", "parameters", "transformed parameters", "generated quantities")
        kind = next(
            (self.info[b][variable]["type"] for b in blocks if variable in self.info[b]), ""
        )
        return kind if isinstance(kind, str) else "tuple"

    @property
    def is_random(self) -> bool:
        return any(name.endswith("_rng") for name in self.info["functions"])

    @property
    def has_own_jacobian(self) -> bool:
        """Stan counts such terms as part of a transform, and leaves them out of its own density.
        stanc does not list the statement, but it always writes it in this way."""
        calls = any(name.endswith("_jacobian") for name in self.info["functions"])
        return calls or "jacobian +=" in self.text


class Ask(IntEnum):
    """The requests of `answers.hpp`."""

    PARAMETERS, EVERYTHING, POSITION, DENSITY, UNCONSTRAINED_DENSITY, GRADIENT, REASON = range(7)


@contextmanager
def cmdstan() -> Iterator[Any]:
    """The module `cmdstanpy`, with its log silenced. Raises ValueError if it cannot work."""
    if sys.platform == "win32":
        raise ValueError("Stan models can be checked only on Linux and macOS. On Windows, use WSL.")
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
    if (found := cmdstanpy.cmdstan_version()) and found < OLDEST:
        raise ValueError(
            "CmdStan {}.{} is too old: install {}.{} or later.".format(*found, *OLDEST)
        )
    log = logging.getLogger("cmdstanpy")
    was_disabled, log.disabled = log.disabled, True
    try:
        yield cmdstanpy
    finally:
        log.disabled = was_disabled


def read_source(file: Path) -> Source:
    """Raises ValueError if it is not valid Stan."""
    with cmdstan() as library:
        stanc = Path(library.cmdstan_path(), "bin", "stanc")
    line: list[Any] = [stanc, f"--include-paths={file.resolve().parent}", file]
    outputs = []
    for options in (["--info"], ["--auto-format", "--canonicalize=includes,strip-comments"]):
        done = subprocess.run([*line, *options], capture_output=True, encoding="utf-8")
        if done.returncode:
            raise ValueError(f"{file} does not compile. Correct it:\n{done.stderr.strip()}")
        outputs.append(done.stdout)
    return Source(file.name, outputs[1], json.loads(outputs[0]))


def compiled(source: Source) -> Path:
    """The executable, which is kept in the user's cache folder under a hash of its sources."""
    with cmdstan() as library:
        home = Path(library.cmdstan_path())
        parts = source.text, HEADER.read_bytes(), str(home), library.cmdstan_version()
        key = hashlib.sha256(repr((*parts, (home / "bin" / "stanc").stat().st_size)).encode())
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "bayestwin")
        executable = cache / f"stan-{key.hexdigest()[:32]}"
        if os.access(executable, os.X_OK) and executable.stat().st_size:
            return executable
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "program.stan")
            copy.write_text(source.text, "utf-8")
            try:
                made = library.compile_stan_file(
                    copy, cpp_options=_own_compiler(home), user_header=shutil.copy(HEADER, folder)
                )
            except (ValueError, RuntimeError) as error:
                raise ValueError(
                    f"{source.name} is valid Stan, but CmdStan could not build it. Check that a "
                    f"C++ compiler and make are installed. It said: {str(error)[-800:]}"
                ) from None
            # Another process must never find half a file.
            os.replace(shutil.copy(made, cache / Path(folder).name), executable)
    return executable


def _own_compiler(home: Path) -> dict[str, str]:
    """conda-forge's CmdStan links only with the compiler that is installed beside it."""
    compiler = next(home.parent.glob("*-conda-*-c++"), None)
    return {"CXX": str(compiler)} if compiler else {}


class Program:
    """An executable with its data. `parameters`, `everything` and `position` are Stan's names for
    the numbers of each kind of row, such as "theta.2.1". Raises ValueError for unsuitable data."""

    def __init__(self, executable: Path, data: Mapping[str, Any], seed: int = 0) -> None:
        self.executable, self.data = executable, data
        self._turn, self._owner = threading.Lock(), os.getpid()
        environment = os.environ | {"BAYESTWIN_ANSWER": "1"}
        pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with tempfile.TemporaryDirectory() as folder, cmdstan() as library:
            library.write_stan_json(f"{folder}/data.json", data)
            line: list[Any] = [
                executable,
                "diagnose",
                "data",
                "file=data.json",
                "random",
                f"seed={seed}",
            ]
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
        width = LONGEST_REASON if request == Ask.REASON else len(widths.get(request, [0]))
        answers = np.empty((len(rows), width))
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

    def reason(self, position: Array) -> str:
        """Stan's message, if it rejects this position."""
        text = self(Ask.REASON, position[None])[0].astype(np.uint8).tobytes().rstrip(b"\0")
        return _plain(text.decode(errors="replace"))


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
    reason = _plain(output)
    return ValueError(
        f"The Stan program refused its data: {reason}. Indices there are Stan's, and count from 1. "
        "Make the data match its data block."
    )


def _plain(output: str) -> str:
    """Stan's message without its line numbers, which are those of our copy of the program."""
    reason = output.partition("Exception: ")[2] or output[-500:]
    return re.sub(r"\s*\(in '[^)]*\)", "", " ".join(reason.split()))
