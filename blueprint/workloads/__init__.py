"""Other people's manifests: what pods they make, and what the platform does with those."""
