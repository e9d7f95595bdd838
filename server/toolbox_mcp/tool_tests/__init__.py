"""Checks tools against their sources, and runs the `tests` beside them."""

from toolbox_mcp.tool_tests.runner import TestResult, check_catalog, run_tests
