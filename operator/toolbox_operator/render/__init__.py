"""Objects in; catalogs, child manifests and each object's readiness out. Nothing here does I/O.

Start at `namespace`. It reads the `contents` as `entries` (from `sources`, `toolsets` and `access`). Each
`toolbox` adds its settings, checks and packs its share as a `catalog`, and builds its `children`.
"""
