"""Keeping users' text text when a spreadsheet opens a CSV file of ours."""

_FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r")


def inert(text: str) -> str:
    return f"'{text}" if text.lstrip(" ").startswith(_FORMULA_SIGNS) else text
