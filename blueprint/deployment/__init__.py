"""The Pulumi program, and what it asks of the live cluster first."""
