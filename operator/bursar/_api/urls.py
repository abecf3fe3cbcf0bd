"""The URLs that a policy may name."""

from urllib.parse import urlsplit


def check_http_url(url: str, *, login_hint: str) -> None:
    """`login_hint` ends the message about a user or password."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must start with http:// or https:// and name a host")
    if "@" in parts.netloc:
        raise ValueError(f"must not hold a user or password{login_hint}")
