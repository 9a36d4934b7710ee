"""A line on the terminal that says what a long check is doing."""

import shutil
import sys
import time

QUIET_SECONDS = 3.0
_INTERVAL = 0.2


class Progress:
    def __init__(self, subject: str) -> None:
        self._subject, self._stage, self._passes = subject, "", 0
        self._started = time.monotonic()
        self._next, self._shown = self._started + QUIET_SECONDS, False

    def stage(self, words: str) -> None:
        self._stage = words
        self._show()

    def tick(self) -> None:
        """One more pass of the code under test."""
        self._passes += 1
        self._show()

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *error: object) -> None:
        if self._shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def _show(self) -> None:
        now = time.monotonic()
        if now >= self._next and sys.stderr and sys.stderr.isatty():
            line = f"dlconform: {self._subject}, {now - self._started:.0f} s, {self._passes} passes: {self._stage}"
            print(f"\r{line[: shutil.get_terminal_size().columns - 1]}\x1b[K", end="", file=sys.stderr, flush=True)
            self._next, self._shown = now + _INTERVAL, True
