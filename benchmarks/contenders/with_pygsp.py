import pygsp


def heat_filter(adjacency, signals, n_terms):
    graph = pygsp.graphs.Graph(adjacency, lap_type="normalized")
    graph.estimate_lmax("bounds")
    heat = pygsp.filters.Heat(graph, 5 * graph.lmax)
    return lambda: heat.filter(signals, order=n_terms - 1)
