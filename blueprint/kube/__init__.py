"""Kubernetes' own vocabulary and kubectl. Nothing here knows Blueprint's spec."""
