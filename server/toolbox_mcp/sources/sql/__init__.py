"""What the PostgreSQL, MySQL and SQLite sources share: their tools, pool and settings."""
