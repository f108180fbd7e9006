"""The error that every layer raises for a user's mistake."""


class InputError(ValueError):
    """Something the user gave cannot be used. The message names the cause and the way out."""
