"""Operators as Helm releases: a catalogue, and the values that follow from the spec."""
