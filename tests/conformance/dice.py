"""Seeded choices, and the small vocabulary that makes random objects refer to each other."""

import random

HOSTNAME, ZONE, REGION = "kubernetes.io/hostname", "topology.kubernetes.io/zone", "topology.kubernetes.io/region"
BETA_ZONE, BETA_REGION = "failure-domain.beta.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/region"
NAMESPACES = ("default", "red", "blue")
ZONES = ("east-1-a", "east-1-b", "west-1-a")
NODE_LABELS = {ZONE: ZONES, "rack": ("r1", "r2", "r3", "r4", ""), "disk": ("ssd", "hdd"), "gen": ("1", "2", "10", "x")}
POD_LABELS = {"app": ("web", "db", "cache", "queue", "batch", "auth"), "tier": ("front", "back"), "rev": ("1", "2")}
NAMESPACE_LABELS = {"team": ("a", "b"), "env": ("prod", "test")}
IMAGES = {"app:latest": 900 << 20, "db:5": 1700 << 20, "registry:5000/tool:latest": 400 << 20, "tiny:1": 9 << 20}
GPU, HUGE_PAGES = "example.com/gpu", "hugepages-2Mi"


class Dice(random.Random):
    def chance(self, probability):
        return self.random() < probability

    def pick(self, *options):
        return self.choice(options)

    def some(self, options, least=1, most=2):
        options = list(options)
        return self.sample(options, min(self.randint(least, most), len(options)))

    def several(self, make, least=1, most=2):
        return [make() for _ in range(self.randint(least, most))]

    def maybe(self, probability, **fields):
        """Each field, or not, by a throw of its own. A callable is called for the value."""
        return {k: v() if callable(v) else v for k, v in fields.items() if self.chance(probability)}

    def labels(self, vocabulary, probability=0.8):
        return {key: self.choice(values) for key, values in vocabulary.items() if self.chance(probability)}

    def requirement(self, vocabulary, operators=("In", "In", "NotIn", "Exists", "DoesNotExist")):
        key, operator = self.choice(list(vocabulary)), self.choice(operators)
        return {"key": key, "operator": operator} | ({"values": self.some(vocabulary[key])} if "In" in operator else {})

    def selector(self, vocabulary):
        if self.chance(0.05):
            return {}
        key = self.pick(next(iter(vocabulary)), self.choice(list(vocabulary)))
        plain = {"matchLabels": {key: self.choice(vocabulary[key])}} if self.chance(0.75) else {}
        if plain and self.chance(0.8):
            return plain
        return plain | {"matchExpressions": self.several(lambda: self.requirement(vocabulary))}


def thing(api_version, kind, name, namespace=None, metadata=None, **fields):
    meta = {"name": name} | ({"namespace": namespace} if namespace else {}) | (metadata or {})
    return {"apiVersion": api_version, "kind": kind, "metadata": meta, **fields}


DELETED = {"deletionTimestamp": "2025-01-01T00:00:00Z"}
