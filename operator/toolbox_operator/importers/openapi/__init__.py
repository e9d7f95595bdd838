"""Makes the definitions of an HTTP source, its tools and a toolset from an OpenAPI 3.0 or 3.1 document."""
