// The dialogs: a question from a tool, the caller's tokens, and a described caller.

import { h } from "./dom.js";
import { checkForm, fields } from "./form.js";
import { stringify } from "./json.js";
import { callerHeaders, tokenHeaders } from "./mcp.js";

const CALLER_HEADER = "toolbox-described-caller";
/** What was typed for the caller who is in use. */
let callerTexts = new Map();

/** Resolves to "accept", "decline", or "cancel" when it is dismissed. */
function show(title, content, [accept, decline]) {
  const buttons = [
    h("button.primary", { value: "accept" }, accept),
    h("button", { value: "decline" }, decline),
  ];
  const onsubmit = (event) => event.submitter === buttons[1] || checkForm(form) || event.preventDefault();
  const form = h(
    "form.stack",
    { method: "dialog", noValidate: true, onsubmit },
    h("h2", {}, title),
    content,
    h("div.row", {}, buttons),
  );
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

// A question must not be accepted over another page, where its outcome would not show.
addEventListener("hashchange", () => document.querySelectorAll("dialog").forEach((dialog) => dialog.close()));

/** Answers an MCP elicitation. */
export async function ask({ message, requestedSchema }, labels = ["Accept", "Decline"]) {
  const { elements, read } = fields(requestedSchema);
  const action = await show("Confirm", [h("p.prose", {}, message), elements], labels);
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
  function check(typed) {
    const [odd] = typed.trim().match(/[^ -~]/u) ?? [];
    return odd && `A token cannot hold ${JSON.stringify(odd)}. Copy the whole token again.`;
  }
  const { elements, read } = fields({ properties }, { secure: true, check, drafts: new Map(tokenHeaders) });
  const promise = h(
    "p.muted",
    {},
    "They go with every request from this tab, and are forgotten when it reloads.",
  );
  if ((await show("Tokens", [promise, elements], ["Use", "Cancel"])) !== "accept") return false;
  tokenHeaders.clear();
  callerHeaders.clear();
  callerTexts.clear();
  for (const [header, typed] of Object.entries(read())) {
    const token = typed.trim().replace(/^Bearer +/i, "");
    tokenHeaders.set(header, header === "authorization" ? `Bearer ${token}` : token);
  }
  return true;
}

/** Resolves to whether the caller was changed. `services` has the type of each auth service, by name. */
export async function describeCaller(services) {
  const subject = Object.values(services).includes("kubernetes")
    ? "system:serviceaccount:NAMESPACE:NAME"
    : "ada";
  const properties = {
    claims: {
      type: "object",
      title: "Claims",
      description: `Such as {"sub": "${subject}"}. Empty is nobody.`,
    },
    service: {
      type: "string",
      title: "Verified by",
      enum: Object.keys(services),
      default: "every auth service",
    },
  };
  const drafts = new Map(callerTexts);
  const { elements, read } = fields({ properties }, { drafts });
  const purpose = h(
    "p.muted",
    {},
    "Lists and calls are made as if a token with these claims had been verified.",
  );
  if ((await show("Describe a caller", [purpose, elements], ["Use", "Cancel"])) !== "accept") return false;
  const { claims, service } = read();
  callerTexts = drafts;
  callerHeaders.clear();
  if (claims)
    callerHeaders.set(
      CALLER_HEADER,
      encodeURIComponent(stringify({ claims, services: service && [service] })),
    );
  return true;
}
