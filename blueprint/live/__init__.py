"""Reads a cluster into a snapshot, and compares a spec with it."""
