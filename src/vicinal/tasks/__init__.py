"""The estimators, and what they save."""

from vicinal.tasks.estimator import Estimator, load
from vicinal.tasks.filtering import filter_columns
from vicinal.tasks.nodes import NodeClassifier, NodeRegressor

__all__ = ["Estimator", "NodeClassifier", "NodeRegressor", "filter_columns", "load"]
