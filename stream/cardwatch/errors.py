"""The one kind of error that is shown to users without a traceback."""


class CardwatchError(Exception):
    """Something the user can fix. The message names the cause and the remedy."""
