"""The Kubernetes operator and the `toolbox-operator` command. It has no public Python interface."""
