"""Makes manifests from a tools.yaml or an OpenAPI document."""
