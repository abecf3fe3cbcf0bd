"""Reads README.md and docs/, and does what a page says, as a reader would."""

import os
import re
import subprocess

from bursar._sandbox.programs import kubernetes_program
from tests.support import ROOT
from tests.support.operator import SCRIPTS

PAGES = {page.name: page for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}

_FENCED = re.compile(r"^ *(```+|~~~+)(.*?)\n(.*?)^ *\1$", re.DOTALL | re.MULTILINE)
_TARGETS = re.findall(r"(?m)^([a-z-]+):", (ROOT / "Makefile").read_text())
_PROGRAMS = ("bursar", "kubectl", "eval")
_RUN_ELSEWHERE = {"pip install .": "make check-install", "bursar simulate": "make demo"}


def blocks(text):
    """The language and the body of each fenced block."""
    return [(language.strip(), body) for _, language, body in _FENCED.findall(text)]


def prose(text):
    return _FENCED.sub("", text)


def commands(body):
    """The lines of a shell block that are to be run. Fails for one that nothing covers."""
    for line in map(str.strip, body.replace("\\\n", " ").splitlines()):
        if not line or line.startswith("#") or line in _RUN_ELSEWHERE:
            continue
        program, *arguments = line.split()
        if program == "make":
            assert arguments[0] in _TARGETS, f"the Makefile has no such target: {line}"
        else:
            assert program in _PROGRAMS, f"nothing runs this command: {line}"
            yield line


class Reader:
    """Works in `folder`, which looks like a clone, as the cluster's administrator."""

    def __init__(self, kube, folder):
        self.kube, self.folder = kube, folder
        self.printed = {}
        for shipped in ("crds", "manifests"):
            (folder / shipped).symlink_to(ROOT / shipped)
        path = os.pathsep.join(map(str, (SCRIPTS, kubernetes_program("kubectl").parent, os.environ["PATH"])))
        self._environment = os.environ | {
            "PATH": path,
            "KUBECONFIG": str(kube.kubeconfig),
            "KUBECACHEDIR": str(kube.control_plane.directory / "kubectl"),
            "COLUMNS": "200",
        }

    def follow(self, text, sheets=()):
        """Runs sh blocks, applies yaml blocks, and saves csv blocks under the names in `sheets`. Text is not input."""
        names = list(sheets)
        for language, body in blocks(text):
            if language == "sh":
                for line in commands(body):
                    self.run(line)
            elif language == "yaml":
                self.kube.kubectl("apply", "-f", "-", stdin=body)
            elif language == "csv" and names:
                (self.folder / names.pop(0)).write_text(body)
            else:
                assert language == "text", f"nothing covers this {language or 'unlabelled'} block:\n{body}"

    def run(self, line):
        result = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", line],
            cwd=self.folder,
            env=self._environment,
            input="",
            capture_output=True,
            text=True,
            timeout=240,
            check=False,
        )
        assert result.returncode == 0, f"{line}\n{result.stdout}{result.stderr}"
        self.printed[line] = result.stdout
        return result.stdout
