"""Puts the same questions to bursar, and lists where its answers differ."""

import random
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import yaml

from bursar._cluster.objects import object_key
from bursar._engine.decision import decide
from bursar._engine.profile import STANDARD_FILTERS, Profile
from bursar._engine.reservation import reserve
from bursar.framework import Cluster, Node, Pod, Unschedulable
from tests.support import ROOT

POLICY = yaml.safe_load((ROOT / "manifests/examples/kube-scheduler.yaml").read_text())["spec"]


class Difference(NamedTuple):
    pod: str
    what: str
    theirs: object
    ours: object

    def __str__(self):
        return f"{self.pod}: {self.what}\n  kube-scheduler: {self.theirs}\n  bursar:         {self.ours}"


@dataclass
class Tally:
    """Evidence that the cases bite."""

    cases: Counter = field(default_factory=Counter)
    first: Counter = field(default_factory=Counter)
    """By filter, the nodes that it was the first to refuse."""
    alone: Counter = field(default_factory=Counter)
    """By filter, the nodes that no other refused."""
    reasons: Counter = field(default_factory=Counter)
    ranked: Counter = field(default_factory=Counter)
    """By score, the cases in which it told feasible nodes apart."""

    def add(self, answer, verdict):
        self.cases[("no node", "one node", "several nodes")[min(len(answer.feasible), 2)]] += 1
        for plugin, refusal in verdict.first_refusals():
            self.first[plugin.name] += int(refusal.nodes.sum())
        self.reasons.update(verdict.reason_counts())
        refused = {plugin.name: sum(each.nodes for each in made) > 0 for plugin, made in verdict.refusals.items()}
        refusers = sum(refused.values())
        self.alone.update({name: int((nodes & (refusers == 1)).sum()) for name, nodes in refused.items()})
        self.ranked.update(name for name, scores in answer.scores.items() if len(set(scores.values())) > 1)


def profile_for(args):
    scores = [entry | {"args": args.get(entry["name"], {})} for entry in POLICY["scores"]]
    filters = [{"name": name, "args": each} for name, each in args.items() if name in STANDARD_FILTERS]
    return Profile(POLICY | {"scores": scores, "filters": filters})


def differences(record, tally=None):
    profile = profile_for(record.args)
    cluster = _load(record, profile)
    for answer in record.answers:
        pod = Pod.parse(answer.pod)
        decision = decide(profile, pod, cluster)
        if tally:
            tally.add(answer, decision.verdict)
        for what, theirs, ours in _comparisons(answer, decision, profile, cluster):
            if theirs != ours:
                yield Difference(pod.name, what, theirs, ours)
                break
        if answer.feasible:
            try:
                reserve(profile, pod, cluster.nodes[answer.node], cluster)
            except Unschedulable as refusal:
                yield Difference(pod.name, "reservation", answer.node, str(refusal))
                return


def _comparisons(answer, decision, profile, cluster):
    rows = {name: row for name, row in sorted(cluster.row_of.items()) if decision.verdict.feasible[row]}
    yield "feasible nodes", sorted(answer.feasible) or answer.message, list(rows) or decision.verdict.message()
    if len(rows) < 2:
        return
    weights = {plugin.name: weight for plugin, weight in profile.scores}
    for name in sorted(weights.keys() | answer.scores.keys()):
        theirs = {node: answer.scores.get(name, {}).get(node, 0) for node in rows}
        if name in decision.scores:
            ours = {node: float(decision.scores[name][row]) * weights[name] for node, row in rows.items()}
        else:  # No opinion ranks the nodes as any one score for all of them does.
            ours = dict.fromkeys(rows, max(theirs.values()))
        yield f"{name} score", theirs, ours
    totals = {node: sum(scores[node] for scores in answer.scores.values()) for node in rows}
    yield "total of the chosen node", max(totals.values()), totals[decision.node.name]


def _load(record, profile):
    """As from watches: objects come in any order, and change, go and come again after the indexes are built."""
    cluster, dice = Cluster(), random.Random(0)
    objects = dice.sample(record.objects, len(record.objects))
    early, late = objects[: len(objects) // 2], objects[len(objects) // 2 :]
    for kind, raw in early:
        _put(cluster, kind, raw)
    for kind, raw in late:
        if kind == "Node":
            _put(cluster, kind, raw | {"metadata": raw["metadata"] | {"labels": {}}})
    for answer in record.answers[:25]:
        decide(profile, Pod.parse(answer.pod), cluster)
    for kind, raw in late:
        _put(cluster, kind, raw)
    for answer in record.answers[-25:]:
        decide(profile, Pod.parse(answer.pod), cluster)
    again = dice.sample(objects, len(objects) // 3)
    for kind, raw in again:
        _drop(cluster, kind, raw)
    for kind, raw in again:
        _put(cluster, kind, raw)
    return cluster


def _put(cluster, kind, raw):
    if kind == "Node":
        return cluster.put_node(Node.parse(raw))
    return cluster.put_pod(Pod.parse(raw)) if kind == "Pod" else cluster.put_object(kind, raw)


def _drop(cluster, kind, raw):
    if kind == "Node":
        return cluster.drop_node(raw["metadata"]["name"])
    return cluster.drop_pod(raw["metadata"]["uid"]) if kind == "Pod" else cluster.drop_object(kind, object_key(raw))
