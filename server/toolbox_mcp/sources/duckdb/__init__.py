"""The DuckDB source type. Its worker imports this package too, so `SOURCE` is in `database.py`."""
