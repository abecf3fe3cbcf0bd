"""The faults. Each is a generator: pods come and go at its `yield`. Those in a proxy outlast it, and so overlap."""

import signal
import threading
import time

from tests.support import pod
from tests.support.kubelet import Kubelet
from tests.support.proxy import (
    BINDS,
    BOUND_PODS,
    LEASE,
    WATCHES,
    delay,
    drop,
    error_event,
    land_late,
    lose_answer,
    refuse,
)

# After each of these nothing is bound for a while, so a run has fewer of them.
SLOW = ("kill_leader", "freeze_leader", "cut_off_lease", "restart_api_server")


class Faults:
    def __init__(self, kube, pair, workload, random):
        self._kube, self._pair, self._workload, self._random = kube, pair, workload, random
        self._timers = []
        self._kubelet = Kubelet(kube.control_plane, delay=0.3)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._kubelet.stop()
        for timer in self._timers:
            timer.cancel()

    @classmethod
    def names(cls):
        return [name for name in vars(cls) if not name.startswith("_") and name not in ("names", "wait_over")]

    def wait_over(self):
        for timer in self._timers:
            timer.join()

    def cut_watches(self):
        yield
        self._pair.leader().proxy.cut_watches()

    def silence_watches(self):
        for replica, pattern in ((self._pair.leader(), BOUND_PODS), (self._pair.standby(), "")):
            replica.proxy.silence_watches(pattern)
            self._later(self._random.uniform(3, 6), replica.proxy.cut_watches, pattern)
        yield

    def gone_410(self):
        proxy = self._pair.leader().proxy
        proxy.silence_watches(BOUND_PODS)
        yield
        self._inject(error_event(410), WATCHES, seconds=0.5)
        proxy.cut_watches()

    def watch_error_500(self):
        self._inject(error_event(500), WATCHES, seconds=0.5)
        self._pair.leader().proxy.cut_watches()
        yield

    def throttle_429(self):
        self._inject(refuse(429, retry_after=1))
        yield

    def fail_500(self):
        self._inject(refuse(500), times=self._random.randint(5, 40))
        yield

    def slow_api_server(self):
        self._inject(delay(self._random.uniform(0.1, 0.8)))
        yield

    def lose_answers(self):
        self._inject(lose_answer, "^(POST|PATCH|PUT|DELETE)", times=40)
        yield

    def lose_binds(self):
        self._inject(drop, BINDS, times=20)
        yield

    def land_binds_late(self):
        self._inject(land_late(self._random.uniform(0.5, 2)), BINDS, times=40)
        yield

    def refuse_at_admission(self):
        self._workload.add(*(pod(self._workload.name("banned"), cpu="500m") for _ in range(3)))
        yield

    def rotate_token(self):
        for replica in self._pair.replicas:
            old = replica.token
            replica.rotate_token()
            replica.proxy.inject(refuse(401), token=old)
        yield

    def delete_node(self):
        node = self._random.choice(self._workload.nodes[2:])
        self._kube.delete("nodes", node["metadata"]["name"])
        yield
        self._kube.create(node)

    def remake_node(self):
        node = self._random.choice(self._workload.nodes[2:])
        yield
        self._kube.delete("nodes", node["metadata"]["name"])
        self._kube.create(node)

    def remake_pods_in_mid_bind(self):
        self._inject(delay(1), BINDS)
        yield
        self._workload.remake_youngest()

    def delete_pods_at_permit(self):
        held = {"labels": {"hold": "yes"}, "schedulerName": "faulty"}
        self._workload.add(*(pod(self._workload.name("held"), cpu="500m", **held) for _ in range(3)))
        yield
        self._workload.delete_where(lambda body: "hold" in body["metadata"]["labels"])

    def raise_in_plugin(self):
        for stage in ("filter", "score", "reserve", "permit", "wait"):
            self._workload.add(pod(self._workload.name("raises"), labels={"raise": stage}, schedulerName="faulty"))
        yield

    def pause_leader(self):
        """For less than its Lease."""
        process = self._pair.leader().operator.process
        yield
        process.send_signal(signal.SIGSTOP)
        self._later(self._random.uniform(1, 3), process.send_signal, signal.SIGCONT)

    def terminate_leader(self):
        self._pair.wait_ready()
        leader = self._pair.leader()
        yield
        if status := leader.operator.stop(timeout=60):
            leader.complaints.append(f"a replica ended with status {status} after SIGTERM")
        leader.restart()

    def kill_standby(self):
        self._pair.standby().restart()
        yield

    def kill_leader(self):
        leader = self._with_binds_in_flight()
        yield
        leader.restart()

    def freeze_leader(self):
        leader = self._with_binds_in_flight()
        yield
        leader.operator.process.send_signal(signal.SIGSTOP)
        self._pair.leader(other_than=leader)
        time.sleep(1)  # For the new leader to hand out the room that the old one had reserved.
        leader.operator.process.send_signal(signal.SIGCONT)

    def cut_off_lease(self):
        self._pair.wait_ready()
        leader = self._pair.leader()
        with leader.proxy.inject(drop, LEASE):
            time.sleep(6)
            yield
            self._pair.leader(other_than=leader)

    def restart_api_server(self):
        self._with_binds_in_flight()
        self._kubelet.stop()  # Early, so that its calls in flight end while there is a server.
        yield
        self._kube.control_plane.restart_api_server()
        self._kubelet = Kubelet(self._kube.control_plane, delay=0.3)

    def _with_binds_in_flight(self):
        self._pair.wait_ready()
        self._inject(delay(1), BINDS, seconds=4)
        return self._pair.leader()

    def _inject(self, action, pattern="", *, times=None, seconds=None):
        fault = self._pair.leader().proxy.inject(action, pattern, times=times)
        self._later(seconds or self._random.uniform(1, 3), fault.lift)

    def _later(self, seconds, *call):
        self._timers.append(timer := threading.Timer(seconds, call[0], call[1:]))
        timer.start()
