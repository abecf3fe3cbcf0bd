import pytest

from tests.peers import programs


@pytest.fixture
def _node_agent(kube):
    agent = programs.NodeAgent(kube.control_plane)
    yield
    agent.stop()


@pytest.fixture
def start_cluster_autoscaler(kube, _children, _node_agent):
    def start(groups, flags=()):
        _children.append(programs.start_cluster_autoscaler(kube, groups, flags))
        return _children[-1]

    return start


@pytest.fixture
def start_karpenter(kube, tmp_path, _children, _node_agent):
    def start(types):
        _children.append(programs.start_karpenter(kube, tmp_path, types))
        return _children[-1]

    return start
