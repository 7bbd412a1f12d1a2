"""Counts that take in each event as it comes."""
