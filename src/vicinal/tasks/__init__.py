"""The estimators, and what they save."""

from vicinal.tasks.estimator import Estimator, load
from vicinal.tasks.filtering import filter_columns
from vicinal.tasks.graphs.estimators import GraphClassifier, GraphRegressor
from vicinal.tasks.nodes.estimators import NodeClassifier, NodeRegressor
from vicinal.tasks.pairs.edges import EdgeClassifier, EdgeRegressor
from vicinal.tasks.pairs.embedder import NodeEmbedder
from vicinal.tasks.pairs.links import LinkPredictor
from vicinal.tasks.signals.classifier import SignalClassifier, SignalRegressor
from vicinal.tasks.signals.faults import FaultDetector
from vicinal.tasks.signals.forecaster import Forecaster

__all__ = [
    "EdgeClassifier",
    "EdgeRegressor",
    "Estimator",
    "FaultDetector",
    "Forecaster",
    "GraphClassifier",
    "GraphRegressor",
    "LinkPredictor",
    "NodeClassifier",
    "NodeEmbedder",
    "NodeRegressor",
    "SignalClassifier",
    "SignalRegressor",
    "filter_columns",
    "load",
]
