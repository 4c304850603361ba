"""Builds a small-world graph, and asks the usual questions about it."""

import networkx as nx
from inputs import print_digest, rng

graph = nx.connected_watts_strogatz_graph(3800, 8, 0.1, seed=1)
for _, _, data in graph.edges(data=True):
    data["weight"] = data["capacity"] = rng.randint(1, 20)

print_digest(
    [
        [nx.single_source_dijkstra_path_length(graph, source) for source in range(25)],
        nx.betweenness_centrality(graph, k=50, seed=1),
        nx.clustering(graph),
        nx.core_number(graph),
        nx.greedy_color(graph),
        sorted(nx.minimum_spanning_tree(graph).edges),
        sorted(map(sorted, nx.find_cliques(graph))),
        sorted(map(sorted, nx.community.louvain_communities(graph, seed=1))),
        [nx.maximum_flow_value(graph, source, source + 1500) for source in range(3)],
    ]
)
