// The page of one tool, prompt or resource: what it is, a form, and the result.

import { appFrame } from "./app-host.js";
import { approximateTokens } from "./catalog.js";
import { ask } from "./dialogs.js";
import { badge, fill, h, notice } from "./dom.js";
import { fields } from "./form.js";
import { indent, stringify } from "./json.js";
import { callTool, request } from "./mcp.js";
import { problemNotices, problemsOf } from "./problems.js";
import { promptResult, resourceResult, toolResult } from "./results.js";
import { href } from "./route.js";
import { ABOUT_PARAMETER, runner } from "./runner.js";
import { statementCard, testsView } from "./tool-details.js";

const VARIABLE = /\{\+?(\w+)\}/g;
const USES = { tool: useTool, prompt: usePrompt, resource: useResource, resourceTemplate: useResource };
const STATES = { ready: "Ready", pending: "Pending", failed: "Failing" };

/** Each view that was opened, so that a look elsewhere loses neither what was typed nor what came back. */
const views = new Map();
const allDrafts = new Map();

/** Returns the `element`, and `update(item, health, version)`, which disturbs only what has changed. */
export function itemView(toolset, item) {
  const [key, draftsKey] = [href(toolset, item), href("", item)];
  if (!allDrafts.has(draftsKey)) allDrafts.set(draftsKey, { plain: new Map(), secure: new Map() });
  if (!views.has(key)) views.set(key, newView(toolset, item, allDrafts.get(draftsKey)));
  // An App's frame does not survive leaving the page.
  views.get(key).redraw();
  return views.get(key);
}

function newView(toolset, { kind, name }, drafts) {
  const [badges, about, notices] = [h("span.row"), h("div.stack.tight"), h("div.stack.tight")];
  const [statementInfo, source] = [h("section.stack.tight"), h("pre.card")];
  const folded = h("details", {}, h("summary", {}, "Definition"), source);
  const [form, tests] = [runner(), testsView(name)];
  const element = h(
    "article.stack",
    {},
    h("a.back", { href: href(toolset) }, "← Catalog"),
    h("div.stack.tight", {}, h("div.row", {}, h("h1", {}, name), badges), about),
    notices,
    form.elements,
    statementInfo,
    tests.element,
    folded,
  );
  let known, use;

  function adopt({ definition, choices }) {
    known = stringify([definition, choices ?? {}]);
    use = USES[kind](toolset, definition, drafts, choices);
    form.adopt(use);
    fill(
      about,
      definition.title && h("h2", {}, definition.title),
      definition.description && h("p.prose.muted", {}, definition.description),
    );
    source.textContent = indent(stringify(definition));
  }

  function update(item, health, version) {
    const { definition, choices, state } = item;
    if (definition && known !== stringify([definition, choices ?? {}])) adopt(item);
    form.update(version, Boolean(definition));
    folded.hidden = !definition;
    const facts = definition ? use.facts.filter(Boolean).map((fact) => badge(fact)) : [];
    fill(badges, badge(definition || item.served ? STATES[state] : "Not served", state), facts);
    fill(notices, noticesOf(item, problemsOf(item, health.problems)));
    if (definition && health.tool?.name !== name) return;
    const details = definition && kind === "tool" ? health.tool : {};
    fill(statementInfo, details.statementInfo && statementCard(details.statementInfo));
    // The database can change under a catalog that has not.
    const basis = [version, state === "failed" && item.message, details.statementInfo];
    tests.update(details.tests ?? [], Boolean(health.preview), basis);
  }
  return { element, update, redraw: form.redraw };
}

/** A problem has its file and line, so it replaces a message that says the same. */
function noticesOf({ state, message, warnings }, problems) {
  const isTold = (text) => problems.some((problem) => text.includes(problem.message));
  return [
    message && !isTold(message) && notice(state, state === "failed" ? "Problem" : "Waiting", message),
    problemNotices(problems),
    warnings.map((warning) => !isTold(warning) && notice("warning", "Warning", warning)),
  ];
}

function useTool(toolset, tool, drafts, choices) {
  const claimed = tool._meta?.["com.google.cloud/authParam"];
  const plain = fields(tool.inputSchema, { claimed, choices, drafts: drafts.plain });
  const secure = fields(tool.secureInputSchema, { secure: true, choices, drafts: drafts.secure });
  const services = tool._meta?.["com.google.cloud/authInvoke"];
  return {
    verb: "Run",
    facts: [
      tool.annotations?.readOnlyHint ? "Read-only" : "May write",
      services && `Token: ${services.join(", ")}`,
      `≈ ${approximateTokens(tool)} tokens`,
    ],
    elements: [...plain.elements, ...secure.elements],
    async run(signal) {
      const input = plain.read();
      const values = { arguments: input, secureArguments: tool.secureInputSchema && secure.read() };
      const { result, milliseconds, declined } = await callTool(toolset, tool, values, ask, signal);
      if (declined && result.isError) return { view: () => notice("warning", "Declined", errorOf(result)) };
      if (tool.name === "call_tool" && ABOUT_PARAMETER.test(errorOf(result))) {
        // The parameter is the called tool's, though a field here may have its name.
        const words = `${errorOf(result)}\nIts parameters go in "arguments".`;
        return { view: () => notice("failed", `${input.name} refused the call`, words) };
      }
      const app = tool._meta?.ui && (() => appFrame(toolset, { tool, input, result }));
      return { view: () => toolResult(result, milliseconds, app), error: errorOf(result) };
    },
  };
}

const errorOf = ({ isError, content }) => (isError ? content.map(({ text }) => text).join("\n") : undefined);

function usePrompt(toolset, { name, arguments: declared = [] }, drafts) {
  const { elements, read } = textFields(declared, drafts);
  async function run(signal) {
    const result = await request(toolset, "prompts/get", { name, arguments: read() }, { signal });
    return { view: () => promptResult(result) };
  }
  return { verb: "Get", facts: ["Prompt"], elements, run };
}

function useResource(toolset, resource, drafts) {
  const template = resource.uriTemplate ?? "";
  const variables = [...template.matchAll(VARIABLE)].map(([, name]) => ({ name, required: true }));
  const { elements, read } = textFields(variables, drafts);
  const escaped = (_, name) => encodeURIComponent(read()[name]).replaceAll("%2F", "/");
  async function run(signal) {
    const uri = resource.uri ?? template.replace(VARIABLE, escaped);
    const result = await request(toolset, "resources/read", { uri }, { signal });
    return { view: () => resourceResult(result) };
  }
  return { verb: "Read", facts: [resource.uri ?? template, resource.mimeType], elements, run };
}

function textFields(declared, drafts) {
  const properties = Object.fromEntries(
    declared.map(({ name, description }) => [name, { type: "string", description }]),
  );
  return fields(
    { properties, required: declared.filter((each) => each.required).map(({ name }) => name) },
    { drafts: drafts.plain },
  );
}
