"""How a model is refused. Whatever text comes from the model is quoted, and kept short."""

from collections.abc import Iterable

_LONGEST_QUOTE = 80
_LONGEST_REASON = 400


class Unsupported(TypeError):
    """A model that may be valid, but needs what Tilefold lacks. `missing` lists all of that."""

    def __init__(self, missing: Iterable[str]) -> None:
        self.missing = tuple(sorted(set(missing)))
        super().__init__(self.missing)

    def __str__(self) -> str:
        return f"the model needs what Tilefold lacks: {'; '.join(self.missing)}"


def invalid(reason: object) -> ValueError:
    text = " ".join("".join(c if c.isprintable() else " " for c in str(reason)).split())
    return ValueError(f"the model is not valid: {text[:_LONGEST_REASON]}")


def quoted(name: str | bytes) -> str:
    return repr(name[:_LONGEST_QUOTE]) + "..." * (len(name) > _LONGEST_QUOTE)
