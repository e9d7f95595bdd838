// An MCP 2026-07-28 client. The page has no other way to tools, so auth and policy apply as to any client.

import { Raw, isJson, stringify } from "./json.js";

const VERSION = "2026-07-28";
const META = {
  "io.modelcontextprotocol/protocolVersion": VERSION,
  "io.modelcontextprotocol/clientInfo": { name: "toolbox-ui", version: "1" },
  "io.modelcontextprotocol/clientCapabilities": {
    elicitation: { form: {} },
    extensions: {
      "com.google.cloud/toolbox.v1": {},
      "toolbox-operator.dev/ui": {},
      "io.modelcontextprotocol/ui": { mimeTypes: ["text/html;profile=mcp-app"] },
    },
  },
};

/** Request headers by name. They are kept in memory only, and end with the page. */
export const tokenHeaders = new Map();
/** In a preview, the header that describes a caller, who then stands in for the tokens. */
export const callerHeaders = new Map();

export class ServerError extends Error {
  /** `code` is JSON-RPC's, so an error from a proxy has none. */
  constructor(message, status, code) {
    super(message);
    Object.assign(this, { status, code });
  }
}

/** The `cause` of an error after which a write may have run. */
export const UNKNOWN_OUTCOME = Symbol("unknown outcome");

export const endpoint = (toolset) =>
  new URL(toolset ? `../mcp/${encodeURIComponent(toolset)}` : "../mcp", location.href).href;

/** Throws ServerError if the server answers with an error, and an Error in plain words if it does not answer. */
export async function fetchJson(url, { parse = JSON.parse, ...options } = {}) {
  const identity = Object.fromEntries([...tokenHeaders, ...callerHeaders]);
  const headers = { ...identity, accept: "application/json", ...options.headers };
  let response, text;
  try {
    response = await fetch(url, { ...options, headers });
    text = await response.text();
  } catch ({ name }) {
    throw new Error(
      name === "TimeoutError" ? "The server does not answer." : "The server cannot be reached.",
    );
  }
  const unexplained = `The server answered with HTTP ${response.status}.`;
  const body = isJson(text) ? parse(text) : { error: unexplained };
  if (!response.ok || body.error)
    throw new ServerError(body.error?.message ?? body.error ?? unexplained, response.status, body.error?.code);
  return body;
}

let lastId = 0;

export async function request(toolset, method, params = {}, { headers, ...options } = {}) {
  const name = params.name ?? params.uri;
  const routing = { "mcp-protocol-version": VERSION, "mcp-method": method, ...headers };
  if (name !== undefined) routing["mcp-name"] = headerValue(name);
  const reply = await fetchJson(endpoint(toolset), {
    method: "POST",
    headers: { "content-type": "application/json", ...routing },
    body: stringify({ jsonrpc: "2.0", id: ++lastId, method, params: { ...params, _meta: META } }),
    ...options,
  });
  return reply.result;
}

/** Calls a tool, and again with the answers that `ask` gives to its questions. */
export async function callTool(toolset, tool, values, ask, signal) {
  const options = { headers: mirroredHeaders(tool.inputSchema, values.arguments), signal };
  let answers = {};
  for (;;) {
    const began = performance.now();
    const params = { name: tool.name, ...values, ...answers };
    const result = await request(toolset, "tools/call", params, options).catch((error) => {
      throw forPerson(error, tool);
    });
    const declined = Object.values(answers.inputResponses ?? {}).some(({ action }) => action !== "accept");
    if (result.resultType !== "input_required")
      return { result, declined, milliseconds: performance.now() - began };
    answers = { requestState: result.requestState, inputResponses: {} };
    for (const [key, question] of Object.entries(result.inputRequests ?? {})) {
      answers.inputResponses[key] = await ask(question.params);
    }
  }
}

function forPerson(error, tool) {
  if (error.message.startsWith("requestState "))
    return new Error(
      "Your answer came too late: the question has expired, or the server has restarted since it asked. " +
        "Nothing was run with this answer. Run the tool again to be asked afresh.",
    );
  const isRefusal = error.code < 0 || (error.status >= 400 && error.status < 500);
  if (isRefusal || tool.annotations?.readOnlyHint) return error;
  const message = `${error.message} The write may have run, so check before you run it again.`;
  return new Error(message, { cause: UNKNOWN_OUTCOME });
}

function mirroredHeaders(schema, values = {}) {
  const headers = {};
  for (const [name, { "x-mcp-header": header }] of Object.entries(schema.properties ?? {})) {
    const value = values[name];
    if (header && value != null)
      headers[`mcp-param-${header}`] = headerValue(value instanceof Raw ? value.text : `${value}`);
  }
  return headers;
}

function headerValue(text) {
  if (/^[!-~]+$/.test(text) && !text.startsWith("=?")) return text;
  return `=?base64?${btoa(Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join(""))}?=`;
}
