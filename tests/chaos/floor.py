"""Judges the evictions in a history of pods by the floor of Ready replicas. It imports nothing from bursar."""

from collections import defaultdict

RELEASED = "bursar.dev/pod-template-hash"


class Floor:
    """An eviction needs all of its workload's replicas to be Ready, for `min_ready` seconds, and of one revision.

    A pod that was released from its ReplicaSet is no replica: its replacement must be Ready too.
    `replicas` is by the label `app`. Feed it events in order; `min_ready` needs the time at which each was seen.
    """

    def __init__(self, replicas, min_ready=0):
        self.violations, self.evicted = [], []
        self.started_first = 0
        self.most_at_once = 0
        """How many workloads were short of a replica at the same time, after an eviction."""
        self._replicas, self._min_ready = replicas, min_ready
        self._pods, self._ready_since = defaultdict(dict), defaultdict(dict)
        self._seen_evicted = set()

    def apply(self, event, now=0):
        pod = event["object"]
        uid, app = pod["metadata"]["uid"], pod["metadata"].get("labels", {}).get("app")
        if app not in self._replicas:
            return
        conditions = {each["type"]: each for each in pod["status"].get("conditions", ())}
        if conditions.get("DisruptionTarget", {}).get("reason") == "EvictionByEvictionAPI":
            self._judge(pod, app, now)
        gone = event["type"] == "DELETED" or "deletionTimestamp" in pod["metadata"] or uid in self._seen_evicted
        self._pods[app][uid] = pod
        self._ready_since[app].setdefault(uid, now)
        if gone:
            del self._pods[app][uid]
        if gone or conditions.get("Ready", {}).get("status") != "True":
            del self._ready_since[app][uid]

    def _judge(self, pod, app, now):
        meta = pod["metadata"]
        if meta["uid"] in self._seen_evicted:
            return
        self._seen_evicted.add(meta["uid"])
        self.evicted.append(app)
        short = {each for each in self.evicted if len(self._ready_since[each]) < self._replicas[each]}
        self.most_at_once = max(self.most_at_once, len(short | {app}))
        others = dict(self._ready_since[app])
        if RELEASED in meta["labels"]:
            self.started_first += 1
            others.pop(meta["uid"], None)
        available = sum(now - since >= self._min_ready for since in others.values())
        what = f"at {meta['resourceVersion']}, {meta['name']} was evicted"
        if available < self._replicas[app]:
            self.violations.append(f"{what} with {available} of {self._replicas[app]} replicas Ready")
        if len({_revision(each) for each in self._pods[app].values()}) > 1:
            self.violations.append(f"{what} during a rollout")


def _revision(pod):
    labels = pod["metadata"]["labels"]
    return labels.get("pod-template-hash") or labels.get(RELEASED)


def left_outside(events):
    """The pods that are still outside their ReplicaSets when the history ends."""
    pods = {event["object"]["metadata"]["uid"]: event for event in events if event["object"]["kind"] == "Pod"}
    living = (event["object"]["metadata"] for event in pods.values() if event["type"] != "DELETED")
    return [
        f"{meta['name']} was left outside its ReplicaSet"
        for meta in living
        if "deletionTimestamp" not in meta
        and any(each["kind"] == "ReplicaSet" for each in meta.get("ownerReferences", ()))
        and (RELEASED in meta["labels"] or not any(each.get("controller") for each in meta["ownerReferences"]))
    ]


def evicted_too_early(events):
    """Evictions for a node that was not Ready. The node that is being emptied says where each of its pods is to go."""
    nodes, found = {}, {}
    for event in events:
        body, conditions = event["object"], event["object"].get("status", {}).get("conditions", ())
        if body["kind"] == "Node":
            nodes[body["metadata"]["name"]] = body
        elif body["kind"] == "Pod" and any(each.get("reason") == "EvictionByEvictionAPI" for each in conditions):
            owner, moves = body["metadata"]["ownerReferences"][0]["name"], nodes[body["spec"]["nodeName"]]["metadata"]
            targets = [text.split()[1] for text in moves["annotations"].values() if f"/{owner} " in text]
            booting = [name for name in targets if nodes[name]["status"]["conditions"][0]["status"] != "True"]
            found.setdefault(body["metadata"]["name"], booting)
    return [f"{pod} was evicted before {booting[0]} was Ready" for pod, booting in found.items() if booting]
