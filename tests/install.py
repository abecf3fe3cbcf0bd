"""`make check-install`: every way to install bursar gives a package that works with no checkout."""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support import ROOT


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=600, check=False)
    if result.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def check(folder, source):
    folder.mkdir()
    scripts = folder / "venv" / "bin"
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=folder)
    # With no lock: this checks the ranges in pyproject.toml as well.
    run(sys.executable, "-m", "pip", "--python", scripts / "python", "install", "--no-compile", source, cwd=folder)
    assert "version" in run(scripts / "kubectl-bursar", "--version", cwd=folder)
    assert "CustomResourceDefinition" in run(scripts / "bursar", "manifests", "--with=reader", cwd=folder)
    completer = scripts / "kubectl_complete-bursar"
    assert run(completer, "manifests", "--im", cwd=folder).split() == ["--image", ":4"]
    # Loads every command.
    assert "rebalance" in run(scripts / "bursar", "--help", cwd=folder)
    # Runs the operator.
    assert "% less" in run(scripts / "bursar", "demo", "--no-replay", cwd=folder)
    # Runs the planner, which replaces the large node once the large pod has ended.
    (folder / "groups.csv").write_text("name,cpu,memory,price,max\nlarge,16,64Gi,1,2\nsmall,2,8Gi,0.15,2\n")
    (folder / "pods.csv").write_text("name,start,end,cpu,memory\nends,0,100,12,1Gi\nstays,1,20000,1,1Gi\n")
    replay = "simulate", "--groups=groups.csv", "--pods=pods.csv", "--rebalance"
    assert "bursar saves" in run(scripts / "bursar", *replay, cwd=folder)
    print(f"ok: {folder.name}", flush=True)


def main():
    with tempfile.TemporaryDirectory(prefix="bursar-install-") as temporary:
        work = Path(temporary)
        run(sys.executable, "-m", "build", "--outdir", work / "dist", ROOT, cwd=work)
        sources = {
            work / "wheel": next(work.glob("dist/*.whl")),
            work / "sdist": next(work.glob("dist/*.tar.gz")),
            work / "git": f"git+{ROOT.as_uri()}",
        }
        with ThreadPoolExecutor(len(sources)) as pool:
            list(pool.map(check, sources, sources.values()))


if __name__ == "__main__":
    main()
