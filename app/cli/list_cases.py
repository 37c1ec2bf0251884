from bayestwin.cli import terminal
from bayestwin.comparisons.catalogue import CASES


def list_cases() -> None:
    """List the built-in cases."""
    for name, summary in CASES.items():
        terminal.say(f"{name:{max(map(len, CASES))}}  {summary}")
