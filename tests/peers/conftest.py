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
        """`groups` gives, by name, the arguments of `node`."""
        templates = [programs.group_template(name, **options) for name, options in groups.items()]
        _children.append(programs.start_cluster_autoscaler(kube, templates, flags))
        return _children[-1]

    return start


@pytest.fixture
def start_karpenter(kube, tmp_path, _children, _node_agent):
    def start(types):
        """`types` gives each instance type's (CPUs, GiB, price)."""
        described = [
            programs.instance_type(name, {"cpu": str(cpu), "memory": f"{gib}Gi", "pods": "110"}, {"on-demand": price})
            for name, (cpu, gib, price) in types.items()
        ]
        _children.append(programs.start_karpenter(kube, tmp_path, described))
        return _children[-1]

    return start
