"""Testing a rendered catalog's tools from this machine."""

from toolbox_mcp.cli.test import report_options, run_and_report
