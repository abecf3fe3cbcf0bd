"""A real Prometheus that starts with a history. It needs Debian's package: conda-forge's has no promtool."""

import contextlib
import subprocess

from tests.support.prometheus import running_prometheus

CPU = "container_cpu_usage_seconds_total"
MEMORY = "container_memory_working_set_bytes"


def backfill(folder, series, block="18h"):
    """`series` gives each one's name with its labels, its times and its values."""
    text = folder / "samples.txt"
    with text.open("w") as file:
        for name, times, values in series:
            file.write("".join([f"{name} {value} {time}\n" for time, value in zip(times, values, strict=True)]))
        file.write("# EOF\n")
    command = ["tsdb", "create-blocks-from", "--quiet", f"--max-block-duration={block}", "openmetrics"]
    subprocess.run(["promtool", *command, text, folder / "data"], check=True)
    text.unlink()


@contextlib.contextmanager
def serving(folder, *flags):
    with running_prometheus("prometheus", folder, {}, *flags) as server:
        yield server.url
