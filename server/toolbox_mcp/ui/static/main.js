// Keeps the page in step with the address and with the server.

import { approvalsView } from "./approvals.js";
import { fetchHealth, fetchItems, fetchToolsets, withHealth } from "./catalog.js";
import { describeCaller, editTokens } from "./dialogs.js";
import { fill, h, notice } from "./dom.js";
import { itemView } from "./item-view.js";
import { ServerError, tokenHeaders } from "./mcp.js";
import { hiddenNotice, problemNotices, refusalNotice } from "./problems.js";
import { APPROVALS, currentRoute, href, isAt } from "./route.js";
import { showSidebar } from "./sidebar.js";
import { toggleTheme } from "./theme.js";
import { toolsetView } from "./toolset-view.js";

const POLL_MILLISECONDS = 2000;
const UNKNOWN = { approvals: [], authServices: [], problems: [], refusal: [], reports: [] };

const main = document.querySelector("main");
const [picker, connection, banner, callerButton, tokensButton, themeButton] = [
  "toolsets",
  "connection",
  "banner",
  "caller",
  "tokens",
  "theme",
].map((id) => document.getElementById(id));

/** A toolset's `items`, or the `error` with which the server refused them. */
let loaded = null;
let toolsets = [];
let health = UNKNOWN;
/** Why the last look at the server got no answer. */
let outage = null;
let callerChanges = 0;
let shown = {};
let rendered;
let turn = 0;
let timer;

const isRefusal = (error) => error instanceof ServerError && error.status < 500;
const wantsToken = (error) => error?.status === 401 || error?.status === 403;

async function refresh() {
  const mine = ++turn;
  const { toolset, kind, name } = currentRoute();
  clearTimeout(timer);
  let latest;
  try {
    latest = await fetchHealth(kind === "tool" ? name : "");
    const version = `${latest.revision} ${callerChanges}`;
    if (loaded?.toolset !== toolset || loaded.version !== version) {
      const [groups, items] = await Promise.allSettled([fetchToolsets(), fetchItems(toolset)]);
      if (mine !== turn) return;
      if (items.reason && !isRefusal(items.reason)) throw items.reason;
      toolsets = groups.value ?? toolsets;
      loaded = { toolset, version, items: items.value, error: items.reason };
    }
    if (mine !== turn) return;
    [health, outage] = [latest, null];
  } catch (error) {
    if (mine !== turn) return;
    if (isRefusal(error)) [health, outage, toolsets, loaded] = [UNKNOWN, null, [], { toolset, error }];
    else [health, outage] = [latest ?? health, error];
  }
  if (rendered !== state()) render();
  // Asking again would only add refusals to the audit log.
  if (!latest && !outage && wantsToken(loaded.error)) return;
  timer = setTimeout(() => document.hidden || refresh(), POLL_MILLISECONDS);
}

const state = () =>
  JSON.stringify([health, loaded?.toolset, loaded?.version, loaded?.error?.message, outage?.message]);

function render() {
  rendered = state();
  const route = currentRoute();
  const { toolset } = route;
  const { items: listed, error = outage, version } = loaded?.toolset === toolset ? loaded : {};
  const items = listed ? withHealth(listed, health, toolset) : [];
  const item = items.find(({ kind, name }) => kind === route.kind && name === route.name);
  showHeader(toolset, Boolean(listed), error);
  showSidebar(route, items, health);
  document.body.classList.toggle("item-open", Boolean(item));
  document.title = [route.name, toolset, "Toolbox"].filter(Boolean).join(" · ");
  if (item) {
    show(route, () => itemView(toolset, item)).update(item, health, version);
  } else if (!listed) {
    if (error) showFailure(error, toolset);
    else showNotice(h("p.muted", {}, "Loading…"));
  } else if (isAt(route, APPROVALS)) {
    show([APPROVALS, health.approvals, callerChanges], () => approvalsView(health.approvals));
  } else if (route.kind) {
    const absent = notice("warning", "Not here", `No ${route.kind} named ${route.name} is served to you.`);
    const hidden = hiddenAmong(({ kind, name }) => kind === route.kind && name === route.name);
    showNotice(
      hidden || absent,
      toolset && wayOn(href("", route), "Look in all tools"),
      problemNotices(health.problems),
    );
  } else {
    const about = [toolset, toolsets.find(({ name }) => name === toolset)?.description, health.publicUrl];
    show(about, () => toolsetView(...about)).update(
      items,
      health.problems,
      hiddenAmong(({ toolsets }) => !toolset || toolsets.includes(toolset)),
    );
  }
}

/** Tells a preview's author what the policies keep from them. */
function hiddenAmong(isWanted) {
  const hidden = health.preview?.hidden?.filter(isWanted) ?? [];
  if (hidden.length === 0) return null;
  return [
    hiddenNotice(hidden, health.preview.caller),
    canDescribe() && h("div", {}, h("button", { onclick: changeCaller }, "Describe a caller")),
  ];
}

/** Builds a view only when what it is made from has changed, so that it outlives other reloads. */
function show(ingredients, build) {
  const key = JSON.stringify(ingredients);
  if (shown.key !== key) {
    shown = { key, ...build() };
    fill(main, shown.element);
  }
  return shown;
}

function showNotice(...children) {
  const element = h("div.stack", {}, children);
  show(element.textContent, () => ({ element }));
}

const wayOn = (address, text) => h("a.link", { href: address }, text);
const canDescribe = () => Object.keys(health.preview?.services ?? {}).length > 0;

function showFailure(error, toolset) {
  const signIn = canDescribe()
    ? h("button.primary", { onclick: changeCaller }, "Describe a caller")
    : h("button.primary", { onclick: changeTokens }, "Enter a token");
  showNotice(
    notice(
      "failed",
      toolset ? `The toolset ${toolset} cannot be shown` : "The catalog cannot be shown",
      error.message,
    ),
    wantsToken(error) ? h("div", {}, signIn) : toolset && wayOn("#", "Show all tools"),
    problemNotices(health.problems),
  );
}

function showHeader(toolset, hasItems, error) {
  const names = new Set(["", ...toolsets.map(({ name }) => name), toolset]);
  const options = [...names].map((name) => h("option", { value: name }, name || "All tools"));
  fill(picker, options).value = toolset;
  callerButton.hidden = !canDescribe();
  callerButton.textContent = health.preview?.caller ? `Caller: ${health.preview.caller}` : "Caller";
  callerButton.title = callerButton.textContent;
  const [tone, text] = outage
    ? ["failed", outage instanceof ServerError ? "Failing" : "Offline"]
    : wantsToken(error)
      ? ["failed", "Refused"]
      : health.outdated
        ? ["warning", "Outdated"]
        : ["ready", "Live"];
  fill(connection, h(`span.dot.${tone}`), h("span", {}, text));
  const lastSeen = `${outage?.message}\nThis is what it last served. The page keeps trying.`;
  fill(banner, outage && hasItems && notice("warning", text, lastSeen), refusalNotice(health));
}

async function changeTokens() {
  if (await editTokens(health.authServices)) await adoptCaller();
}

async function changeCaller() {
  if (await describeCaller(health.preview.services)) await adoptCaller();
}

function adoptCaller() {
  tokensButton.textContent = tokenHeaders.size ? `Tokens (${tokenHeaders.size})` : "Tokens";
  callerChanges += 1;
  return refresh();
}

addEventListener("hashchange", () => {
  render();
  for (const scroller of [main, window]) scroller.scrollTo(0, 0);
  main.focus({ preventScroll: true });
  refresh();
});
addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || document.querySelector("dialog")) return;
  event.preventDefault();
  main.querySelector("form")?.requestSubmit();
});
// A quick call ends before the second click of a double click, or the repeat of a held key, would run it again.
addEventListener("click", (event) => event.detail > 1 && event.target.form && dropSubmit(event), true);
addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && dropSubmit(event), true);

function dropSubmit(event) {
  const { target, type, ctrlKey, metaKey, shiftKey } = event;
  const breaksLine = !ctrlKey && !metaKey && (shiftKey || target.matches("textarea.code"));
  if (type === "click" ? target.type !== "submit" : breaksLine) return;
  event.preventDefault();
  event.stopPropagation();
}

document.addEventListener("visibilitychange", () => document.hidden || refresh());
picker.onchange = () => (location.hash = href(picker.value));
callerButton.onclick = changeCaller;
tokensButton.onclick = changeTokens;
themeButton.onclick = toggleTheme;
refresh();
