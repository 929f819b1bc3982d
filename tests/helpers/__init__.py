"""Synthetic data and assertions that the tests of several packages share."""
