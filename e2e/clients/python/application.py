"""What the Python applications share."""

import os

MODE = os.environ["MODE"]
HOST = os.environ.get("HOST", "")
PORT = int(os.environ.get("PORT") or 6379)
USERNAME = os.environ["USERNAME"]
PASSWORD = os.environ["PASSWORD"]
SENTINEL_HOST = os.environ.get("SENTINEL_HOST", "")
SENTINEL_GROUP = os.environ.get("SENTINEL_GROUP", "")
CA_FILE = os.environ.get("CA_FILE")

PAUSE = 0.2
KEY_COUNT = 8


def say(line: str) -> None:
    """One write keeps the lines of threads apart, and gets past Celery's redirection of `print`."""
    os.write(1, f"{line}\n".encode())


def report(error: Exception) -> None:
    say(" ".join(f"error {type(error).__name__}: {error}".split()))


def expect(key: str, found: object, written: bytes) -> None:
    if found != written:
        raise ValueError(f"{key} is {found!r}, and not {written!r}")
