"""Horizontal learning: stores with the same columns and different customers train one model."""

from vfl.horizontal.parties import FedAvg, Outcome, fit_alone

__all__ = ["FedAvg", "Outcome", "fit_alone"]
