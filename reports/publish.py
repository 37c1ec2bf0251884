"""Writing into a folder that may also hold the user's files.

A hidden list records the hash of each file written. Anything else, including a file of ours that
has been edited since, is the user's, and is never replaced.
"""

import hashlib
import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

LIST = ".bayestwin-files"
REPORT = ("index.html", "results.json")
FIGURES = ("pdf", "svg", "png")


def draws_file(case: str) -> str:
    return f"{case.replace('/', '-')}.nc"


def require_report_room(out: Path, beside: Iterable[str] = (), figures: str | None = None) -> None:
    """The names of figures and tables are not yet known, so all that we once wrote are checked."""
    earlier = (line[65:] for line in _listed(out) if figures)
    exported = (f"figures/*.{figures}", "tables/*")
    require_room(
        out, [*REPORT, *beside, *(n for n in earlier if any(map(Path(n).match, exported)))]
    )


def require_room(out: Path, names: Iterable[str]) -> None:
    """Raise now what writing these files would raise after the work was done."""
    existing = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise ValueError(
            f"{existing} is not a folder that can be written to: choose another output folder."
        )
    ours = _listed(out)
    for name in names:
        path = out / name
        if os.path.lexists(path) and not (
            path.is_file() and _entry(name, path.read_bytes()) in ours
        ):
            raise ValueError(
                f"{path} was not written by bayestwin, or has been edited since, so it will not "
                "be replaced. Move it, or choose another output folder."
            )


def write_files(out: Path, files: Mapping[str, bytes]) -> None:
    """Write everything aside first, so that a failure leaves the old files whole."""
    require_room(out, files)
    out.mkdir(parents=True, exist_ok=True)
    # The outgoing versions stay listed, in case the renaming below is interrupted.
    kept = {name for name in (line[65:] for line in _listed(out)) if (out / name).is_file()}
    entries = _listed(out) & {_entry(name, (out / name).read_bytes()) for name in kept}
    entries |= {_entry(name, content) for name, content in files.items()}
    everything = {LIST: "\n".join(sorted(entries)).encode(), **files}
    with tempfile.TemporaryDirectory(dir=out, prefix=".bayestwin-") as aside:
        for number, (name, content) in enumerate(everything.items()):
            (out / name).parent.mkdir(exist_ok=True)
            Path(aside, str(number)).write_bytes(content)
        for number, name in enumerate(everything):
            Path(aside, str(number)).replace(out / name)


def _entry(name: str, content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()} {name}"


def _listed(out: Path) -> set[str]:
    return set((out / LIST).read_text("utf-8").splitlines()) if (out / LIST).is_file() else set()
