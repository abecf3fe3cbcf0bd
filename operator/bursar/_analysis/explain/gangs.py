"""Where the members of a gang would go together."""

from collections.abc import Sequence

from bursar._engine.gangs import Member, Seat, gang_plugin, imagine_gang, reserve_gang
from bursar._engine.reservation import unreserve
from bursar._plugins.gang import lacking_resource, placed_members
from bursar.framework import Cluster, Unschedulable


def seat_gang(member: Member, members: Sequence[Member], cluster: Cluster) -> list[Seat]:
    """The seats in the order in which they are taken, with none reserved yet; no seats if the pod can go by itself.

    `members` are those of its gang that wait for a node, itself included. Raises Unschedulable if too few have room.
    """
    plugin = gang_plugin(member.profile)
    if plugin is None:
        return []
    group = plugin.group_of(member.pod, cluster)
    placed = placed_members(group.key, cluster)
    need = group.size - placed
    if not placed and (lack := lacking_resource(group, (each.pod for each in members), cluster)):
        raise Unschedulable(f"the gang {group.key} {lack}")
    if need <= 1:
        return []
    if len(members) < need:
        raise Unschedulable(f"the gang {group.key} needs {group.size} members, and has {placed + len(members)}")
    seating = reserve_gang(members, need, cluster)
    if seating.enough:
        for seat in reversed(seating.seats):
            unreserve(seat.member.profile, seat.placed, cluster)
        return seating.seats
    with_victims = imagine_gang(members, need, cluster, preempt=True)
    if with_victims.enough:
        return with_victims.seats
    why = seating.refusals[0].verdict.message()
    raise Unschedulable(
        f"the gang {group.key} needs room for {group.size} members at once, and the next finds none: {why}"
    )
