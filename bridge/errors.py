"""How the product says that input cannot be used."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    """Input that was refused or is incomplete: where it is, then the cause and the remedy."""

    source: str
    message: str

    def __str__(self) -> str:
        return f"{self.source}: {self.message}" if self.source else self.message


class InputError(ValueError):
    """Anything that a user can cause and mend."""

    def __init__(self, message: str, source: object = "") -> None:
        self.message = message
        self.source = str(source)
        super().__init__(message, self.source)

    @property
    def problem(self) -> Problem:
        return Problem(self.source, self.message)

    def __str__(self) -> str:
        return str(self.problem)
