// The dialogs: a question from a tool, and the caller's tokens.

import { h } from "./dom.js";
import { fields } from "./form.js";
import { tokenHeaders } from "./mcp.js";

/** Resolves to "accept", "decline", or "cancel" when it is dismissed. */
function show(title, content, [accept, decline]) {
  const buttons = [
    h("button.primary", { value: "accept" }, accept),
    h("button", { value: "decline", formNoValidate: true }, decline),
  ];
  const form = h("form.stack", { method: "dialog" }, h("h2", {}, title), content, h("div.row", {}, buttons));
  const dialog = document.body.appendChild(h("dialog", { "aria-label": title }, form));
  dialog.showModal();
  // The Enter that ran a tool must not also accept its question.
  if (document.activeElement === buttons[0]) buttons[1].focus();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue || "cancel");
    };
  });
}

/** Answers an MCP elicitation. */
export async function ask({ message, requestedSchema }) {
  const { elements, read } = fields(requestedSchema);
  const action = await show("Confirm", [h("p.prose", {}, message), elements], ["Accept", "Decline"]);
  return action === "accept" ? { action, content: read() } : { action };
}

/** Resolves to whether the tokens were changed. */
export async function editTokens(services) {
  const headers = [["authorization", "Bearer token"], ...services.map((name) => [`${name}_token`, name])];
  const properties = Object.fromEntries(
    headers.map(([header, title]) => [
      header,
      { type: "string", title, description: `Sent as the ${header} header.` },
    ]),
  );
  const { elements, read } = fields({ properties }, { secure: true, drafts: new Map(tokenHeaders) });
  const promise = h(
    "p.muted",
    {},
    "They go with every request from this tab, and are forgotten when it reloads.",
  );
  if ((await show("Tokens", [promise, elements], ["Use", "Cancel"])) !== "accept") return false;
  tokenHeaders.clear();
  for (const [header, typed] of Object.entries(read())) {
    const token = typed.trim().replace(/^Bearer +/i, "");
    tokenHeaders.set(header, header === "authorization" ? `Bearer ${token}` : token);
  }
  return true;
}
