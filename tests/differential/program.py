"""A program for the interpreter with the settings to run it under, and its form as a text file."""

from dataclasses import dataclass, field

SETTINGS = "# settings:"


@dataclass(frozen=True)
class Program:
    lines: tuple[str, ...]
    settings: dict[str, str] = field(default_factory=dict)
    origin: str = "a witness"

    @property
    def variables(self) -> dict[str, str]:
        return {f"H5TAME_{name.upper()}": value for name, value in self.settings.items()}

    @property
    def is_killed(self) -> bool:
        return "kill" in self.lines

    def __str__(self) -> str:
        settings = (f"{name}={value}" for name, value in self.variables.items())
        return "\n".join([f"# {self.origin}", " ".join([SETTINGS, *settings]), *self.lines, ""])

    @classmethod
    def parse(cls, text: str, origin: str) -> "Program":
        lines = [line.strip() for line in text.splitlines()]
        words = [word for line in lines if line.startswith(SETTINGS) for word in line.removeprefix(SETTINGS).split()]
        pairs = (word.removeprefix("H5TAME_").split("=", 1) for word in words)
        settings = {name.lower(): value for name, value in pairs}
        return cls(tuple(line for line in lines if line and not line.startswith("#")), settings, origin)
