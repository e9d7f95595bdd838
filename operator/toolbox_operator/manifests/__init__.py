"""Kubernetes manifests in files: reading them with their lines, and checking them with no cluster."""
