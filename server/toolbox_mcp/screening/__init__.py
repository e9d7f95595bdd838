"""Masks, redacts and blocks what goes into and comes out of calls. See docs/reference/screening.md."""

from toolbox_mcp.screening.screen import Blocked, Screen
