import hosts as test_hosts
import pytest
from harness import Cluster, write_fashion_sample


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    return write_fashion_sample(tmp_path_factory.mktemp("data") / "sample", 2000, 500)


@pytest.fixture
def cluster(tmp_path, sample):
    with Cluster(tmp_path, sample) as nodes:
        yield nodes
    for node in nodes.nodes:
        assert "Sanitizer" not in node.stderr and "runtime error" not in node.stderr, node.stderr


@pytest.fixture
def hosts(cluster):
    if not test_hosts.available():
        pytest.skip("network namespaces need root, iproute2 and nftables")
    cluster.defaults["listen"] = None
    with test_hosts.Hosts(4) as made:
        yield made
