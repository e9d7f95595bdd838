// How each well-known client is told about an endpoint. No token is ever part of it.

const json = (value) => JSON.stringify(value, null, 2);
const shellWord = (text) => (/^[\w:/.-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`);

export const clientConfigs = (name, url) => [
  {
    client: "Claude Code",
    place: "Run in a terminal:",
    text: `claude mcp add --transport http ${shellWord(name)} ${shellWord(url)}`,
  },
  { client: "Cursor", place: "Add to .cursor/mcp.json:", text: json({ mcpServers: { [name]: { url } } }) },
  {
    client: "VS Code",
    place: "Add to .vscode/mcp.json:",
    text: json({ servers: { [name]: { type: "http", url } } }),
  },
  {
    client: "Gemini CLI",
    place: "Add to .gemini/settings.json:",
    text: json({ mcpServers: { [name]: { httpUrl: url } } }),
  },
  {
    client: "Codex",
    place: "Add to ~/.codex/config.toml:",
    text: `[mcp_servers.${json(name)}]\nurl = ${json(url)}`,
  },
];
