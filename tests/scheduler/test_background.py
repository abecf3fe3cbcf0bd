import asyncio

import pytest

from bursar._engine.time_limit import TooSlowError
from bursar._scheduler.background import Background
from tests.support.offline import cluster_of


@pytest.mark.parametrize(
    ("resumes", "slices_needed", "on_a_copy"),
    [(False, 1, False), (False, 2, True), (True, 3, False), (True, 100, True)],
)
def test_a_search_moves_to_a_copy_only_when_its_slices_are_used_up(resumes, slices_needed, on_a_copy):
    cluster, slices = cluster_of(), iter(range(1, 100))

    def search(given, _):
        if given is cluster and next(slices) < slices_needed:
            raise TooSlowError("cut off")
        return given

    searched, stale = asyncio.run(Background(cluster).search(search, resumes=resumes))
    assert (searched is not cluster, stale) == (on_a_copy, on_a_copy)
