"""The webhook's decision. tests/operator/adoption has the API server call it."""

import asyncio
from unittest.mock import patch

import pytest

from bursar._api.installation import SCHEDULER_LABEL
from bursar._engine.profile import Profile
from bursar._servers.admission.router import Router
from bursar.framework import Cluster, Pod
from tests.engine.test_on_demand import BOTH, PROTECTED, pool
from tests.support import pod
from tests.support.objects import namespace
from tests.support.offline import put


@pytest.mark.parametrize(
    ("pools", "paths"), [([], ["/spec/schedulerName"]), ([pool(BOTH)], ["/spec/schedulerName", "/spec/affinity"])]
)
def test_an_annotated_pod_is_parsed_only_where_there_is_a_node_pool(pools, paths):
    cluster = Cluster()
    put(cluster, namespace("shop", {SCHEDULER_LABEL: "bursar"}), *pools)
    router = Router(None, cluster, "bursar-system", lambda: {"bursar": Profile()})
    new = pod(annotations=PROTECTED, schedulerName="default-scheduler")
    with patch.object(Pod, "parse", wraps=Pod.parse) as parse:
        assert [each["path"] for each in asyncio.run(router.patch_for(new, "shop"))] == paths
    assert parse.called == bool(pools)
