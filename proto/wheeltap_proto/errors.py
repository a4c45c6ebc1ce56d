"""The errors that users see."""


class WheeltapError(Exception):
    """Trouble that a user can mend. The message is one line: the cause, then the remedy."""

    exit_code = 1


class UpdateRefusedError(WheeltapError):
    """An update would have made a model worse, so the old one stays."""

    exit_code = 3


class NotFoundError(WheeltapError):
    """The user named something that does not exist."""
