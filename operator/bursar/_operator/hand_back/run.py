"""Takes the steps of a hand-back in their order. One that fails stops no other."""

from collections.abc import Callable, Collection, Sequence

from bursar._analysis.status.facts import list_policies, served_names
from bursar._analysis.status.leader import read_leader
from bursar._api.installation import KUBE_SCHEDULER, own_namespace
from bursar._errors import BursarError
from bursar._kube.client import ApiError, Client
from bursar._kube.resources import NAMESPACES
from bursar._operator.hand_back import autoscalers, leader, sizes, workloads
from bursar._operator.hand_back.steps import Change, Left, Scope, Steps
from bursar._plumbing.retry import retry
from bursar._rebalance.cleanup import clean_up_launches

_TRIES = 4
# In this order, so that a pod that is made again goes to kube-scheduler.
_IN_NAMESPACES = (
    workloads.put_pods_back,
    workloads.remove_labels,
    leader.opt_out_of_resizing,
    sizes.restore_sizes,
    sizes.remove_size_annotations,
    workloads.edit_templates,
    workloads.edit_old_replica_sets,
    workloads.find_partitions,
    workloads.find_other_controllers,
    workloads.delete_pending_pods,
)
_IN_CLUSTER = (
    leader.turn_off_policies,
    *_IN_NAMESPACES,
    autoscalers.restore_node_pools,
    autoscalers.remove_expander,
    leader.clear_nodes,
    leader.delete_lease,
)


class _Conflicts(BursarError):
    """Its arguments are a line for each step that met one."""


class HandBack:
    def __init__(self, say: Callable[[str], object], kubectl_flags: Sequence[str], *, dry_run: bool) -> None:
        self.left: list[str] = []
        """The lines for what has failed, or is left to the user."""
        self._say = say
        self._kubectl_flags = kubectl_flags
        self._dry_run = dry_run
        self._done: set[str] = set()

    async def run(self, client: Client, namespaces: Collection[str], names: Collection[str]) -> None:
        """With `namespaces`, the rest stays as it is. `names` are those of schedulers whose policy has gone."""
        if missing := set(namespaces) - {raw["metadata"]["name"] async for raw in client.items(NAMESPACES)}:
            raise BursarError(f"there is no namespace {min(missing)!r}")
        schedulers = (served_names(await list_policies(client) or []) | set(names)) - {KUBE_SCHEDULER}
        scope = Scope(client, namespaces, schedulers, self._kubectl_flags)
        if not namespaces and not self._dry_run:
            try:
                await clean_up_launches(client, own_namespace(), self._say)
            except BursarError as error:
                self.left.append(f"Failed: cleaning up the launches of a rebalance: {error}")
        for phase in _IN_NAMESPACES if namespaces else _IN_CLUSTER:
            try:
                await self._take_all(phase, scope)
            except ApiError as error:
                if not error.status:
                    raise
                self.left.append(f"Failed: {error}")
        self.left += [f"Failed: {why}" for why in sorted(scope.unread)]
        if not namespaces and await read_leader(client):
            self._say("bursar still runs, and will write its prices again; run this once more after you remove it.")
        elif not self._done and not self.left:
            self._say("Nothing to hand back.")

    async def _take_all(self, phase: Callable[[Scope], Steps], scope: Scope) -> None:
        """Controllers and kubelets change the same objects meanwhile, so after a conflict it looks again."""
        try:
            await retry(lambda: self._take_each_once(phase, scope), _Conflicts, tries=_TRIES)
        except _Conflicts as conflicts:
            self.left += conflicts.args

    async def _take_each_once(self, phase: Callable[[Scope], Steps], scope: Scope) -> None:
        conflicts = []
        for step in [step async for step in phase(scope) if _line(step) not in self._done]:
            try:
                await self._take(step, scope)
            except ApiError as error:
                failure = f"Failed: {_title(step)}: {error}"
                if error.status == 409:
                    conflicts.append(failure)
                    continue
                if error.status != 404:
                    self.left.append(failure)
            self._done.add(_line(step))
        if conflicts:
            raise _Conflicts(*conflicts)

    async def _take(self, step: Change | Left, scope: Scope) -> None:
        if isinstance(step, Left):
            self.left += [f"Left to you: {_title(step)} {step.words}", f"    {step.command}"]
            return
        meta = step.raw["metadata"]
        path = step.resource.path(meta["name"], meta.get("namespace", ""), step.subresource)
        params = {"dryRun": "All"} if self._dry_run else {}
        body = step.body
        if self._dry_run and step.method == "DELETE":  # With a body, the API server reads its options from that alone.
            body = body | {"dryRun": ["All"]}
        await scope.client.request(step.method, path, body, params=params, content_type=step.content_type)
        scope.changed.add(meta["uid"])
        self._say(f"{_line(step)} (dry run)" if self._dry_run else _line(step))


def _line(step: Change | Left) -> str:
    return f"{_title(step)}: {step.words}"


def _title(step: Change | Left) -> str:
    meta = step.raw["metadata"]
    title = f"{step.resource.kind.lower()}/{meta['name']}"
    return f"{title} in {meta['namespace']}" if meta.get("namespace") else title
