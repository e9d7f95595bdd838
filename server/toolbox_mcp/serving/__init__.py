"""The running process: listeners, the admin port, reloads and the drain."""
