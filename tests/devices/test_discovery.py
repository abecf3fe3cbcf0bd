import asyncio

import pytest

from bursar._cluster.informers import Informers
from bursar._cluster.objects import UNREADABLE
from bursar._kube.client import Client
from bursar._kube.credentials import Credentials
from bursar._kube.discovery import newer_than_known, version_warning
from bursar.framework import Cluster
from tests.support.objects import definition


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.05)


def test_kind_is_watched_once_the_server_offers_it(kube):
    async def run():
        async with Client(Credentials(str(kube.kubeconfig))) as client:
            informers = Informers(client, Cluster())
            watching, objects = asyncio.create_task(informers.run()), informers.cluster.objects
            await informers.wait_synced()
            assert not informers.optional["NodePool"].served
            assert await newer_than_known(client) == ""
            kube.create(definition("karpenter.sh", "v1", "NodePool", "nodepools"))
            kube.create({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "general"}})
            await until(lambda: "general" in objects["NodePool"] and not objects[UNREADABLE])
            assert not informers.optional["NodeClaim"].served
            watching.cancel()

    asyncio.run(run())


@pytest.mark.parametrize(
    ("version", "warns"),
    [("v1.34.3", False), ("v1.37.9-gke.100", False), ("v1.38.0-eks-1", True), ("v2.0.0", True), ("custom", False)],
)
def test_only_a_newer_server_gets_a_warning(version, warns):
    assert ("is newer than this bursar" in version_warning({"gitVersion": version})) == warns
