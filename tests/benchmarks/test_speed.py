"""The tables of `make bench`, from saved results."""

import json

from click.testing import CliRunner

from benchmarks.speed.__main__ import main

FINISHED = {"bound": 80, "pods_per_second": 40, "with_events_per_second": 20, "cpu_ms_per_pod": 1, "peak_mib": 9}
FINISHED |= {"events": 80, "servers_ms_per_bind": 5}
CUT_SHORT = {"bound": 30, "pods_per_second": 2, "with_events_per_second": 1, "cpu_ms_per_pod": 3, "peak_mib": 8}
CUT_SHORT |= {"events": 15, "servers_ms_per_bind": 6}


def saved(path, workload, turns, peer="v1.2.3"):
    result = {"pods": 80, "turns": turns, "api_server_limit": 160}
    path.write_text(json.dumps({"method": {"nodes": 80, "peer": peer}, "workloads": {workload: result}}))
    return f"--table={path}"


def test_runs_are_joined_a_short_turn_is_marked_and_other_checkouts_stay_apart(tmp_path):
    first = saved(tmp_path / "a", "preemption", {"bursar": [FINISHED], "kube-scheduler": [CUT_SHORT]})
    second = saved(tmp_path / "b", "plain", {"bursar": [FINISHED, CUT_SHORT, FINISHED], "elsewhere": [FINISHED]})
    result = CliRunner().invoke(main, [first, second])
    assert result.stdout.strip().splitlines()[2:] == [
        "| 80 plain pods | 3 | 40* / - | - | 20* / - | 0.25 of 160 | 1 / - | 5 / - | 9 / - |",
        "| 80 that must each preempt | 1 | 40 / 2* | 20.00 | 20 / 1* | 0.25 of 160 | 1 / 3 | 5 / 6 | 9 / 8 |",
    ]
    assert "| plain | binds/s | elsewhere | 40* / 40 | 1.00 |" in result.stderr


def test_runs_against_different_peers_are_not_joined(tmp_path):
    runs = [saved(tmp_path / peer, "plain", {"bursar": [FINISHED]}, peer) for peer in ("v1", "v2")]
    result = CliRunner().invoke(main, runs)
    assert (result.exit_code, result.stdout) == (1, "")
    assert "differ in their peer" in result.stderr


def test_a_folder_without_the_source_is_no_checkout(tmp_path):
    result = CliRunner().invoke(main, [f"--beside={tmp_path}"])
    assert result.exit_code == 2
    assert "has no operator/bursar" in result.stderr
