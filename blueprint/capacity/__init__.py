"""Answers questions about room: what fits, what is stranded, and what would help. No I/O."""
