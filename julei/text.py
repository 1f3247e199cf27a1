"""Formatting values and users' text for display."""

import unicodedata

_MAX_LISTED = 12


def printable(text: object) -> str:
    """Escape control and bidirectional characters, so that the text is safe to print on one line."""
    return "".join(
        char if char.isprintable() or unicodedata.category(char) == "Zs" else ascii(char)[1:-1]
        for char in str(text)
    )


def format_value(value: object) -> str:
    """A JSON value, briefly."""
    match value:
        case None:
            return "-"
        case bool():
            return "yes" if value else "no"
        case float():
            return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
        case list():
            more = f" and {len(value) - _MAX_LISTED:,} more" if len(value) > _MAX_LISTED else ""
            return ", ".join(map(format_value, value[:_MAX_LISTED])) + more
        case dict():
            return format_value([f"{name} {format_value(item)}" for name, item in value.items()])
    return printable(value)
