// The proposals that wait for the caller's decision, each with what it would change.

import { ask } from "./dialogs.js";
import { count, fill, h, notice } from "./dom.js";
import { split } from "./json.js";
import { callTool } from "./mcp.js";
import { partsOf } from "./results.js";
import { table } from "./table.js";

/** `sources` has, for each source, the names of its two tools by type. */
export function approvalsView(sources) {
  const [outcome, list] = [h("div.stack.tight"), h("div.stack")];
  let turn = 0;

  // Every read leaves an audit record, so the list is not polled.
  async function load() {
    const mine = ++turn;
    const parts = await Promise.all(sources.map((tools) => proposalsOf(tools, onDecided)));
    if (mine !== turn) return;
    const shown = parts.flat().filter(Boolean);
    fill(list, shown.length > 0 ? shown : h("p.muted", {}, "Nothing waits for your decision."));
  }

  function onDecided(report) {
    fill(outcome, report).scrollIntoView({ block: "nearest" });
    return load();
  }

  fill(list, h("p.muted", {}, "Loading…"));
  load();
  const refresh = h("button.end", { type: "button", onclick: () => onDecided(null) }, "Refresh");
  return { element: h("div.stack", {}, h("div.row", {}, h("h1", {}, "Approvals"), refresh), outcome, list) };
}

/** Throws if the tool fails. Resolves to null if the person says no to its question. */
async function call(name, values, annotations) {
  const tool = { name, inputSchema: {}, annotations };
  // Under "Decline this proposal?", a button named Decline would do the opposite of what it says.
  const askYesOrNo = (question) => ask(question, ["Yes", "No"]);
  const { result, declined } = await callTool("", tool, { arguments: values }, askYesOrNo);
  if (declined) return null;
  if (result.isError) throw new Error(result.content.map(({ text }) => text).join("\n"));
  return partsOf(result);
}

async function proposalsOf(tools, onDecided) {
  try {
    const { rows, truncation } = await call(tools["list-proposals"], {}, { readOnlyHint: true });
    return [
      ...rows.map((row) => card(row, tools["decide-proposal"], onDecided)),
      truncation && notice("warning", "There are more", truncation),
    ];
  } catch ({ message, status }) {
    const advice = status === 401 ? "\nEnter yours under Tokens." : "";
    return [notice("failed", "The proposals cannot be shown", message + advice)];
  }
}

function card(row, decideTool, onDecided) {
  const { id, tool, caller, withheld, rowsChanged, proposedAt, expiresAt } = JSON.parse(row);
  // Values are shown from their own text, since JSON.parse would round a large amount.
  const members = split(row);
  const text = (name) => members.find((_, at) => at % 2 === 1 && members[at - 1] === `"${name}"`);
  const reason = h("input", { "aria-label": "Reason", placeholder: "Reason (optional)", maxLength: 1000 });
  const buttons = [
    h("button.primary", { type: "button", onclick: () => decide(true) }, "Approve"),
    h("button", { type: "button", onclick: () => decide(false) }, "Decline"),
  ];

  async function decide(approve) {
    for (const button of buttons) button.disabled = true;
    try {
      if (!(await call(decideTool, { id, approve, reason: reason.value || undefined }))) return;
      const report = approve
        ? notice("ready", "Approved", `${tool} will run when ${caller} calls it again.`)
        : notice("ready", "Declined", `This call of ${tool} will not run.`);
      await onDecided(report);
    } catch ({ message }) {
      await onDecided(notice("failed", "Error", message));
    } finally {
      for (const button of buttons) button.disabled = false;
    }
  }

  const facts = {
    Caller: caller,
    Changes: count(rowsChanged, "row"),
    Proposed: new Date(proposedAt).toLocaleString(),
    Lapses: new Date(expiresAt).toLocaleString(),
    Proposal: id,
  };
  const terms = Object.entries(facts).map(([name, fact]) => [h("dt.muted", {}, name), h("dd.prose", {}, fact)]);
  return h(
    "article.proposal.card.padded.stack",
    { "aria-label": `Proposal ${id}` },
    h("h2", {}, tool),
    h("dl", {}, terms),
    withheld
      ? notice("warning", "Withheld", `${withheld}, so you cannot decide it.`)
      : [
          text("arguments") !== "{}" && titled("Arguments", [text("arguments")]),
          text("before") &&
            h("div.effect", {}, titled("Before", split(text("before"))), titled("After", split(text("after")))),
          decideTool
            ? h("div.row", {}, buttons, reason)
            : h("p.muted", {}, "No decide-proposal tool of this source is served to you."),
        ],
  );
}

const titled = (title, rows) =>
  h(
    "section.stack.tight",
    { "aria-label": title },
    h("h3", {}, title),
    rows.length > 0 ? h("div.card", {}, table(rows)) : h("p.muted", {}, "No rows."),
  );
