"""Cuts a world down for as long as it still shows a difference."""

import copy

from tests.conformance.compare import differences
from tests.conformance.worlds import is_case
from tests.support.kube import ApiError

_OPTIONAL = {
    "Pod": (
        *("spec.affinity", "spec.affinity.nodeAffinity", "spec.affinity.podAffinity", "spec.affinity.podAntiAffinity"),
        *("spec.topologySpreadConstraints", "spec.volumes", "spec.tolerations", "spec.nodeSelector", "spec.resources"),
        *(
            "spec.resourceClaims",
            "spec.initContainers",
            "spec.runtimeClassName",
            "status",
            "metadata.ownerReferences",
            "metadata.labels",
        ),
    ),
    "Node": ("spec.taints", "spec.unschedulable", "status.images"),
}


def shrink(oracle, world, difference):
    """Returns a world with a difference of the same kind, from which no object can be taken."""

    def still_differs(args, objects):
        if not any(map(is_case, objects)) or not any(raw["kind"] == "Node" for raw in objects):
            return False
        claims = {raw["metadata"]["name"] for raw in objects if raw["kind"] == "ResourceClaim"}
        if not all(_has_its_claims(raw, claims) for raw in objects):
            return False  # kube-scheduler would never try the pod.
        try:
            record = oracle.ask(world | {"args": args, "objects": objects})
        except ApiError:  # A pod has lost its namespace or its RuntimeClass.
            return False
        return any(found.what == difference.what for found in differences(record))

    args, objects = world["args"], world["objects"]
    if args and still_differs({}, objects):
        args = {}
    objects = least(objects, lambda kept: still_differs(args, kept))
    fields = [(at, path) for at, raw in enumerate(objects) for path in _OPTIONAL.get(raw["kind"], ())]
    fields = [each for each in fields if _without(objects, [each]) != objects]
    needed = least(fields, lambda kept: still_differs(args, _without(objects, set(fields) - set(kept))))
    objects = _without(objects, set(fields) - set(needed))
    return world | {"args": args, "objects": least(objects, lambda kept: still_differs(args, kept))}


def _has_its_claims(raw, claims):
    made = {each["name"]: each["resourceClaimName"] for each in raw.get("status", {}).get("resourceClaimStatuses", ())}
    entries = raw.get("spec", {}).get("resourceClaims", ())
    return all((each.get("resourceClaimName") or made.get(each["name"])) in claims for each in entries)


def least(items, holds):
    """Delta debugging: drops ever smaller runs of items, from the end, while `holds` stays true of the rest."""
    run = len(items)
    while run > 1:
        run = (run + 1) // 2
        for start in reversed(range(0, len(items), run)):
            if holds(rest := items[:start] + items[start + run :]):
                items = rest
    return items


def _without(objects, fields):
    objects = copy.deepcopy(objects)
    for at, path in fields:
        *parents, last = path.split(".")
        holder = objects[at]
        for key in parents:
            holder = holder.get(key, {})
        holder.pop(last, None)
    return objects
