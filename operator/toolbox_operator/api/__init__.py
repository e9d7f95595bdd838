"""The Kubernetes API of toolbox-operator.dev: its kinds as models, from which the CRDs are generated."""
