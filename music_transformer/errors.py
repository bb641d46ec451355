"""The one exception that the package raises on purpose."""


class MusicTransformerError(Exception):
    """Something that the user can put right. The message is one line and names the cause."""
