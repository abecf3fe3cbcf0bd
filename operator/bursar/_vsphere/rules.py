"""Bringing vCenter's DRS rules level with those that are wanted. Every call blocks."""

from typing import TYPE_CHECKING

from bursar._errors import BursarError
from bursar._vsphere import drs

if TYPE_CHECKING:
    from bursar._vsphere.vcenter import VCenter


def write_rules(vcenter: "VCenter", clusters: set[str], wanted: dict[str, set[drs.Rule]], owner: str) -> None:
    """One rule that vCenter refuses does not keep the others out."""
    problems = []
    for cluster in sorted(clusters):
        missing = {rule.name(owner): rule for rule in wanted.get(cluster, ())}
        try:
            ours = [stored for stored in vcenter.rules(cluster) if drs.is_owned(stored.name, owner)]
            stale = []
            for stored in ours:
                if stored.rule and missing.get(stored.name) == stored.rule:
                    del missing[stored.name]
                else:
                    stale.append(stored.key)
            if stale:  # First, because an old rule may conflict with a new one.
                vcenter.remove_rules(cluster, stale)
        except BursarError as error:
            problems.append(f"cluster {cluster}: {error}")
            continue
        for name, rule in missing.items():
            try:
                vcenter.add_rule(cluster, name, rule)
            except BursarError as error:
                problems.append(f"rule {name}: {error}")
    if problems:
        raise BursarError(problems[0])
