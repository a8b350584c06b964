"""Train both tiers on labelled scans, simulated lesions, or both."""

from pipeline.training.run import train
from pipeline.training.settings import TrainingError, TrainingSettings

__all__ = ["TrainingError", "TrainingSettings", "train"]
