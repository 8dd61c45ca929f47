"""Reads a cluster into a snapshot, and holds a spec against it."""
