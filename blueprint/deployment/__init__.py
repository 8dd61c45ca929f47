"""Deploys a spec with Pulumi."""
