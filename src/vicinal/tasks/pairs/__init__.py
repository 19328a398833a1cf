"""Learn from pairs of nodes: links, columns of the edge table, and embeddings."""
