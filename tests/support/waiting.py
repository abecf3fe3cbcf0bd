"""Waiting on conditions."""

import time


def eventually(check, timeout=60, interval=0.05):
    """Returns the first truthy result of `check()`. An AssertionError from it counts as "not yet"."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        late = time.monotonic() > deadline
        try:
            result = check()
        except AssertionError:
            if late:
                raise
        else:
            if result:
                return result
            assert not late, f"still {result!r} after {timeout} s"
        time.sleep(interval)
        interval = min(interval * 1.2, max(interval, 0.5))


def consistently(check, duration=1.0, interval=0.1):
    """Fails if `check()` is falsy at any time during `duration` seconds."""
    __tracebackhide__ = True
    deadline = time.monotonic() + duration
    while True:
        result = check()
        assert result, f"became {result!r}"
        if time.monotonic() > deadline:
            return
        time.sleep(interval)
