"""One spec for a shared GPU cluster. Only the names exported here are public."""

from blueprint.api import Platform, check, deploy, load
from blueprint.findings import CannotRunError, Finding, SpecError

__all__ = ["CannotRunError", "Finding", "Platform", "SpecError", "check", "deploy", "load"]
