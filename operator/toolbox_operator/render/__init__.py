"""Objects in; catalogs, child manifests and verdicts out. Nothing here does I/O."""
