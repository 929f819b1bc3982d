"""Start a two-node Ray cluster on loopback, print its address, and run until stdin closes."""

import sys

from ray.cluster_utils import Cluster

from figureground.runs.batch.ray_executor import (
    LOCAL_NODE_OPTIONS,
    LOOPBACK_ADDRESS,
    disable_network_probes,
)

if __name__ == "__main__":
    with disable_network_probes():
        cluster = Cluster()
        for _ in range(2):
            cluster.add_node(
                num_cpus=1, node_ip_address=LOOPBACK_ADDRESS, no_monitor=True, **LOCAL_NODE_OPTIONS
            )
    print(cluster.address, flush=True)
    sys.stdin.read()
    cluster.shutdown()
