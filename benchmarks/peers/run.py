"""One run: the workload goes through its phases on one side. `__main__` starts each in a network of its own."""

import json
import os
import shutil
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from benchmarks.peers.measure import measure
from benchmarks.peers.objects import NAMESPACE, deployment_patch, objects
from benchmarks.peers.options import Options
from benchmarks.peers.side import Side, VoidError
from benchmarks.peers.workload import Step, generate
from bursar._sandbox.control_plane import ControlPlane
from tests.support.kube import Kube

_STEP_SECONDS = 12
# These only save CPU, of which several runs at once have little.
_GO_SETTINGS = {"GOGC": "400", "GOMAXPROCS": "2"}
_API_SERVER_FLAGS = ("--enable-priority-and-fairness=false", "--profiling=false")


def run(options: Options, folder: Path) -> None:
    """Writes results.json, whose `void` lists the reasons not to trust it, and the timeline and the logs."""
    began = time.monotonic()
    results = {"options": asdict(options), "void": [], "phases": {}}
    os.environ.update(_GO_SETTINGS)
    with ControlPlane(api_server_flags=_API_SERVER_FLAGS, taint_new_nodes=True) as control_plane:
        side = Side(Kube(control_plane), options)
        print(f"{options.name}: until it ends, its logs are in {control_plane.directory}", flush=True)
        try:
            side.start()
            # A Job may be on spot unless it is protected, so one must be for that rule to be tried.
            for name, steps in generate(options.seed, options.services, protected_job=options.spot).items():
                phase = results["phases"][name] = _run_phase(side, name, steps, options)
                print(f"{options.name}: {name}: ${phase['bill']:.2f} an hour after {phase['seconds']} s", flush=True)
                if side.bursar:
                    side.bursar.save(folder, name)
                if phase["unsettled"]:
                    raise VoidError(f"{name} did not settle in {options.limit} s: {phase['unsettled'][0]}")
        except VoidError as error:
            results["void"].append(str(error))
        except BaseException as error:
            results["void"].append(f"the run ended with {error!r}")
            raise
        finally:
            results["versions"] = side.versions
            results["seconds"] = round(time.monotonic() - began)
            results["cpu_seconds"] = side.cpu_seconds()
            (folder / "results.json").write_text(json.dumps(results, indent=1))
            (folder / "timeline.jsonl").write_text("".join(json.dumps(each) + "\n" for each in side.recorder.timeline))
            for log in control_plane.directory.glob("*.log"):
                shutil.copy(log, folder)


def _run_phase(side: Side, name: str, steps: list[Step], options: Options) -> dict:
    recorder = side.recorder
    first = len(recorder.timeline)
    for step in steps[:-1]:
        began = recorder.now()
        _apply(side, name, step)
        # Each step meets the cluster that the last one left, however busy the machine is.
        if not _wait(side, recorder.is_serving, options.limit):
            raise VoidError(f"a step of {name} took over {options.limit} s: {'; '.join(recorder.unsettled())}")
        time.sleep(max(began + _STEP_SECONDS - recorder.now(), 0))
    _apply(side, name, steps[-1])
    settled = _wait(side, lambda: recorder.quiet_for() > options.quiet and not recorder.unsettled(), options.limit)
    with side.mirror.lock:
        events = recorder.timeline[first:]
        return {
            "unsettled": [] if settled else recorder.unsettled() or ["nodes or pods were still changing"],
            "seconds": round(recorder.now() - events[0]["at"]),
            "launches": sum(each["what"] == "launch" for each in events),
            "evictions": sum(each["what"] == "eviction" for each in events),
            "outages": [each["workload"] for each in events if each["what"] == "outage"],
            "load": os.getloadavg()[0],
            **measure(side.mirror, recorder.wanted, options.spot),
        }


def _apply(side: Side, phase: str, step: Step) -> None:
    side.recorder.note("step", phase=phase)
    for workload in step:
        if workload.name not in side.recorder.wanted:
            side.kube.create(*objects(workload))
        elif workload.kind == "Job":
            side.kubelets.end_job(workload.name)
        else:
            side.kube.patch("deployments", workload.name, deployment_patch(workload), NAMESPACE)
        side.recorder.wanted[workload.name] = workload


def _wait(side: Side, condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        side.check()
        if condition():
            return True
        time.sleep(1)
    return False


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    run(Options(**json.loads(sys.argv[1])), Path(sys.argv[2]))
