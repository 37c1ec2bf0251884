"""A suspected cause of a mismatch, which has passed the test of its repair."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Suspect:
    """The `observation` is what the numbers show. The `question` names the slip that would do
    that, if one is known."""

    observation: str
    question: str = ""

    def __str__(self) -> str:
        return f"{self.observation}: {self.question}" if self.question else f"{self.observation}."


def as_sentences(remarks: Sequence[str | Suspect]) -> Iterator[str]:
    """Suspects that follow one another fit the numbers equally well."""
    for before, remark in zip([None, *remarks], remarks, strict=False):
        text = str(remark)
        is_alternative = isinstance(before, Suspect) and isinstance(remark, Suspect)
        yield f"Equally, {text[0].lower()}{text[1:]}" if is_alternative else text
