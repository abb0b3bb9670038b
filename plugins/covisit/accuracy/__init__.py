"""Measuring how well the lists predict held-out events, and finding the settings that do it best."""
