"""The spec: its Pydantic models, and a loader that keeps file and line."""
