// The page of a toolset: its size, its problems, and how to connect a client.

import { approximateTokens } from "./catalog.js";
import { clientConfigs } from "./clients.js";
import { copyButton, fill, h, notice } from "./dom.js";
import { endpoint } from "./mcp.js";
import { problemNotices } from "./problems.js";
import { href } from "./route.js";
import { tabbedCard } from "./tabs.js";

const LARGEST_SHOWN = 8;

/** Returns the `element`, and `update(items, problems, hidden)` for when the catalog or its health changes. */
export function toolsetView(toolset, description, publicUrl) {
  const [figures, faults, sizes] = [h("div.figures"), h("div.stack.tight"), h("div.stack.tight")];
  const url = publicUrl
    ? publicUrl.replace(/(\/mcp(\/.*)?|\/)?$/, toolset ? `/mcp/${toolset}` : "/mcp")
    : endpoint(toolset);
  const element = h(
    "article.stack",
    {},
    h("div.stack.tight", {}, h("h1", {}, toolset || "All tools"), h("p.prose.muted", {}, description || url)),
    figures,
    faults,
    h("div.stack.tight", {}, h("h2", {}, "Connect a client"), connectCard(toolset || "toolbox", url)),
    sizes,
  );
  function update(items, problems, hidden) {
    const served = (...kinds) => items.filter((item) => item.definition && kinds.includes(item.kind));
    const tools = served("tool").map((item) => ({ item, tokens: approximateTokens(item.definition) }));
    const total = tools.reduce((sum, { tokens }) => sum + tokens, 0);
    fill(
      figures,
      figure("Tools", tools.length),
      figure("Prompts", served("prompt").length),
      figure("Resources", served("resource", "resourceTemplate").length),
      figure("Tokens of context", total, "≈ "),
    );
    const failing = items.filter(
      ({ state, message }) => state === "failed" && !problems.some((each) => message.includes(each.message)),
    );
    fill(
      faults,
      hidden,
      problemNotices(problems),
      failing.map((item) => h("a", { href: href(toolset, item) }, notice("failed", item.name, item.message))),
    );
    fill(sizes, tools.length > 1 && [h("h2", {}, "Largest definitions"), largest(toolset, tools)]);
  }
  return { element, update };
}

const figure = (label, number, prefix = "") =>
  h("div.card.padded", {}, h("span.muted", {}, label), h("b", {}, prefix + number.toLocaleString("en")));

function largest(toolset, tools) {
  const shown = tools.toSorted((a, b) => b.tokens - a.tokens).slice(0, LARGEST_SHOWN);
  const line = ({ item, tokens }) => {
    const bar = h("div");
    bar.style.width = `${(100 * tokens) / shown[0].tokens}%`;
    return [h("a", { href: href(toolset, item) }, item.name), bar, h("span.muted", {}, `≈ ${tokens}`)];
  };
  return h("div.card.padded.sizes", {}, shown.map(line));
}

function connectCard(name, url) {
  const views = clientConfigs(name, url).map(({ client, place, text }) => [
    client,
    () => [h("p.place.muted", {}, place), h("pre", {}, text)],
  ]);
  const card = tabbedCard(
    "Client config",
    Object.fromEntries(views),
    copyButton(() => card.querySelector("pre").textContent),
  );
  return card;
}
