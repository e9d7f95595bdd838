"""From files or rendered objects to a checked, immutable catalog. Nothing here connects to anything."""
