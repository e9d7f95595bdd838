// What a toolset holds for this caller, and how each thing in it is doing.

import { parseExactly, stringify } from "./json.js";
import { ServerError, fetchJson, request } from "./mcp.js";

const LISTS = {
  tool: ["tools/list", "tools"],
  prompt: ["prompts/list", "prompts"],
  resource: ["resources/list", "resources"],
  resourceTemplate: ["resources/templates/list", "resourceTemplates"],
};
// catalog/discovery.py estimates in the same way.
const BYTES_PER_TOKEN = 4;

const HEALTH_MILLISECONDS = 5000;
// After a reload, a list waits for the sources for a moment.
const LIST_MILLISECONDS = 20000;

/** With the tables, columns and tests of `tool`. */
export const fetchHealth = (tool) =>
  fetchJson(`health?${new URLSearchParams({ tool })}`, { signal: AbortSignal.timeout(HEALTH_MILLISECONDS) });

const list = (toolset, method) =>
  request(toolset, method, {}, { parse: parseExactly, signal: AbortSignal.timeout(LIST_MILLISECONDS) });

export async function fetchToolsets() {
  try {
    return (await list("", "groups/list")).groups;
  } catch (error) {
    // Listing toolsets is an extension, which --disable-ext turns off.
    if (error instanceof ServerError) return [];
    throw error;
  }
}

/** Each served item as `{kind, name, definition}`. */
export async function fetchItems(toolset) {
  const lists = Object.entries(LISTS).map(async ([kind, [method, key]]) =>
    (await list(toolset, method))[key].map((definition) => ({ kind, name: definition.name, definition })),
  );
  return (await Promise.all(lists)).flat();
}

/** The served items with their state, and then the faulty ones that no list shows: invalid, or behind a search. */
export function withHealth(items, health, toolset) {
  const key = ({ kind, name }) => `${kind}/${name}`;
  const reports = new Map(health.reports.map((report) => [key(report), report]));
  const listed = new Set(items.map(key));
  const unlisted = health.reports
    .filter((report) => !report.served || report.state === "failed")
    .filter((report) => !listed.has(key(report)) && (!toolset || report.toolsets.includes(toolset)));
  return [
    ...items.map((item) => ({ state: "ready", warnings: [], ...item, ...reports.get(key(item)) })),
    ...unlisted,
  ];
}

/** Roughly what a tool's definition takes of a model's context. */
export function approximateTokens({ name, description, inputSchema }) {
  const bytes = new TextEncoder().encode(stringify({ name, description, inputSchema }));
  return Math.ceil(bytes.length / BYTES_PER_TOKEN);
}
