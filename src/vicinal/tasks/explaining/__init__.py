"""What drove one prediction: how far it moves when a column, or a node, is taken away."""
