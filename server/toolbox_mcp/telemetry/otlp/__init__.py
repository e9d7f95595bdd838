"""OTLP encoding and transport. Imported on the exporter's thread, and only when there is a collector."""
