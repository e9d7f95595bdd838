"""The built-in prompt type."""

from toolbox_mcp.plugin import PromptType
from toolbox_mcp.prompts.config import CustomPromptConfig
from toolbox_mcp.prompts.custom import build_prompt

TYPES = {"custom": PromptType(CustomPromptConfig, build_prompt)}
