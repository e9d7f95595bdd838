"""Agent Skills (agentskills.io) made from a configuration or from a served toolset."""
