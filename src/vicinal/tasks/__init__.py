"""The estimators, and what they save."""

from vicinal.tasks.estimator import Estimator, load
from vicinal.tasks.filtering import filter_columns
from vicinal.tasks.graphs import GraphClassifier, GraphRegressor
from vicinal.tasks.nodes import NodeClassifier, NodeRegressor

__all__ = [
    "Estimator",
    "GraphClassifier",
    "GraphRegressor",
    "NodeClassifier",
    "NodeRegressor",
    "filter_columns",
    "load",
]
