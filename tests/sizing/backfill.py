"""A real Prometheus that starts with a history. It needs Debian's package: conda-forge's has no promtool."""

import contextlib
import subprocess

import urllib3

from bursar._sandbox.process import Process, free_port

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
    (folder / "prometheus.yaml").write_text("{}")
    address = f"127.0.0.1:{free_port()}"
    command = [
        "prometheus",
        f"--config.file={folder / 'prometheus.yaml'}",
        f"--storage.tsdb.path={folder / 'data'}",
        f"--web.listen-address={address}",
        *flags,
    ]
    process = Process(command, folder / "prometheus.log")

    def is_ready():
        with contextlib.suppress(urllib3.exceptions.HTTPError):
            return urllib3.request("GET", f"http://{address}/-/ready", retries=False).status == 200

    try:
        process.wait_until(is_ready, "it to be ready")
        yield f"http://{address}"
    finally:
        process.kill()
