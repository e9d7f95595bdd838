"""This server beside Toolbox, on one machine, with the same database, configuration and requests."""
