"""Turns a spec's files into a plan and its objects."""
