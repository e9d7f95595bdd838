"""The ranking that tool search and schema search share: by words, and by meaning when a model is set."""

from toolbox_mcp.search.index import Entry, Index
