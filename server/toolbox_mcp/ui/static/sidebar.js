// The searchable list of a toolset's tools, prompts and resources.

import { badge, count, fill, h } from "./dom.js";
import { APPROVALS, href, isAt } from "./route.js";

const SECTIONS = { Tools: ["tool"], Prompts: ["prompt"], Resources: ["resource", "resourceTemplate"] };
const MOST_SHOWN = 300;

const search = document.getElementById("search");
const list = document.getElementById("items");

let scrolledTo;

export function showSidebar(route, items, health) {
  const { problems, approvals } = health;
  search.oninput = () => showSidebar(route, items, health);
  const words = search.value.toLowerCase().split(/\s+/);
  const found = items.filter(({ name, definition }) => {
    const text = `${name} ${definition?.title ?? ""} ${definition?.description ?? ""}`.toLowerCase();
    return words.every((word) => text.includes(word));
  });
  found.sort((a, b) => closeness(b) - closeness(a) || isFailing(b) - isFailing(a));
  const tone = problems.some(({ severity }) => severity === "error") ? "failed" : "warning";
  const focused = list.contains(document.activeElement) && document.activeElement.href;
  fill(
    list,
    !search.value &&
      h(
        "a",
        { href: href(route.toolset), ariaCurrent: route.kind ? null : "page" },
        h("b", {}, "Overview"),
        problems.length > 0 && badge(count(problems.length, "problem"), tone),
      ),
    !search.value &&
      approvals.length > 0 &&
      h(
        "a",
        { href: href(route.toolset, APPROVALS), ariaCurrent: isAt(route, APPROVALS) ? "page" : null },
        h("b", {}, "Approvals"),
      ),
    Object.entries(SECTIONS).map(([title, kinds]) =>
      section(
        route,
        title,
        found.filter(({ kind }) => kinds.includes(kind)),
      ),
    ),
    search.value && found.length === 0 && h("p.muted", {}, "Nothing matches."),
  );
  links()
    .find((link) => link.href === focused)
    ?.focus();
  const current = list.querySelector("[aria-current]");
  if (current && current.href !== scrolledTo) current.scrollIntoView({ block: "nearest" });
  scrolledTo = current?.href;
}

const isFailing = ({ state }) => state === "failed";

function closeness({ name }) {
  const sought = search.value.trim();
  const [lower, soughtLower] = [name.toLowerCase(), sought.toLowerCase()];
  return (name === sought) + (lower === soughtLower) + lower.includes(soughtLower);
}

function section(route, title, items) {
  const isCurrent = (item) => isAt(route, item);
  const failing = items.filter(isFailing).length;
  const link = (item) =>
    h(
      "a",
      {
        href: href(route.toolset, item),
        ariaCurrent: isCurrent(item) ? "page" : null,
        "data-closeness": closeness(item),
      },
      h("b", {}, item.name),
      h(`span.dot.${item.state}`, { role: "img", title: item.state }),
      h("small", {}, item.definition?.description ?? item.message),
    );
  return (
    items.length > 0 && [
      h("h2", {}, title, failing > 0 && badge(`${failing} failing`, "failed"), h("span", {}, items.length)),
      items.filter((item, place) => place < MOST_SHOWN || isCurrent(item)).map(link),
      items.length > MOST_SHOWN && h("p.muted", {}, `Search to find the other ${items.length - MOST_SHOWN}.`),
    ]
  );
}

const links = () => [...list.querySelectorAll("a")];

search.parentElement.onkeydown = (event) => {
  const stops = [search, ...links()];
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step) stops[stops.indexOf(event.target) + step]?.focus();
  else if (event.key === "Enter" && event.target === search && !event.ctrlKey && !event.metaKey)
    links()
      .sort((a, b) => b.dataset.closeness - a.dataset.closeness)[0]
      ?.click();
  else return;
  event.preventDefault();
};

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  search.focus();
});
