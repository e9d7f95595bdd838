"""One connection to PostgreSQL. asyncpg logs in, and from there on we speak the protocol ourselves."""
