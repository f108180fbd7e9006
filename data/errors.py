"""The error that every layer raises for a user's mistake, and text that is safe to show."""

# A terminal obeys these. Tabs and line ends are left, for messages and tables are made of them.
CONTROLS = {code: f"\\x{code:02x}" for code in (*range(9), *range(11, 32), *range(127, 160))}


def printable(text: str) -> str:
    """Text in which control characters, which any name in a log may hold, are spelt out."""
    return text.translate(CONTROLS)


class InputError(ValueError):
    """Something the user gave cannot be used. The message names the cause and the way out."""

    def __str__(self) -> str:
        return printable(super().__str__())
