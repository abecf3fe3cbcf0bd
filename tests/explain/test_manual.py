"""The commands of docs/explain.md and docs/report.md run as printed."""

import gzip
import json
import re
import shlex

from tests.support import ROOT, node


def test_commands_in_the_manual_run(kube, bursar, tmp_path):
    kube.create(node("a", cpu="8", price=0.4))
    (tmp_path / "manifests").symlink_to(ROOT / "manifests")
    text = "".join((ROOT / "docs" / page).read_text() for page in ("explain.md", "report.md"))
    printed = []
    for line in "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).splitlines():
        command, _, target = line.partition(" > ")
        program, *arguments = shlex.split(command)
        output = kube.kubectl(*arguments) if program == "kubectl" else bursar(*arguments, cwd=tmp_path).stdout
        if target:
            (tmp_path / target).write_text(output)
        elif output:
            printed.append(output)
    live, from_snapshot = printed
    assert live == from_snapshot
    assert "32 of 50 pods fit" in live
    assert json.loads(gzip.decompress((tmp_path / "cluster.json.gz").read_bytes()))["version"] == 1
    assert "$292.00" in (tmp_path / "report.html").read_text()
