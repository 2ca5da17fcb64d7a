"""The manifest of a saved fit, as docs/file-format.md describes it."""


class Unknown(Exception):
    """Intact content that this version cannot read. The message names it."""
