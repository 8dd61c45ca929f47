"""Outside programs and files: pinned, cached, and fetched only when a command needs them."""
