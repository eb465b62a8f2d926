"""Whole models: their weights, which of those to quantise, and the folders that other tools load."""
