"""Quoting of users' names in Spark SQL."""


def quote_identifier(name: str) -> str:
    """Return `name` as a quoted SQL identifier."""
    return "`" + name.replace("`", "``") + "`"
