"""Decides each thing once: names, placement, shares and peaks. No I/O.

A part of the spec that refers to something missing is left out of the plan. The rules report it, and
can still judge the rest.
"""
