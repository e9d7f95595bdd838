// The tables and columns of a tool, and its tests.

import { badge, fill, h, notice } from "./dom.js";
import { indent } from "./json.js";
import { fetchJson } from "./mcp.js";

const TONES = { passed: "ready", failed: "failed", skipped: "warning" };

export function statementCard({ reads, writes, columns, partial }) {
  const line = (label, entries) => entries.length > 0 && [h("dt.muted", {}, label), h("dd.row", {}, entries)];
  const names = (tables) => tables.map((name) => h("code", {}, name));
  const column = ([name, type]) => h("code", {}, name, type && h("span.muted", {}, ` ${type}`));
  const lines = [
    line("Reads", names(reads)),
    line("Writes", names(writes)),
    line("Returns", columns.map(column)),
    line("Also", partial ? ["It may touch tables that its SQL does not name."] : []),
  ];
  return lines.some(Boolean) && [h("h2", {}, "Tables and columns"), h("dl.card.padded", {}, lines)];
}

/** Returns the `element`, and `update(tests, canRun, basis)`. Outcomes are stale once their `basis` changes. */
export function testsView(tool) {
  const [list, failure, staleness] = [h("ul.card.tests"), h("div.stack.tight"), h("div.stack.tight")];
  const button = h("button.end", { type: "button", onclick: run }, "Run tests");
  const note = h("span.muted");
  const element = h(
    "section.stack.tight",
    { "aria-label": "Tests", hidden: true },
    h("div.row", {}, h("h2", {}, "Tests"), note, button),
    failure,
    staleness,
    list,
  );
  let knownTests, knownBasis, ranOn;

  async function run() {
    const [tests, basis] = [knownTests, knownBasis];
    button.disabled = true;
    try {
      const { results } = await fetchJson(`tests?${new URLSearchParams({ tool })}`, { method: "POST" });
      if (knownTests === tests) {
        fill(list, results.map(testLine));
        ranOn = basis;
        showStaleness();
      }
      fill(failure);
    } catch (error) {
      fill(failure, notice("failed", "The tests did not run", error.message));
    }
    button.disabled = false;
  }

  function showStaleness() {
    const isStale = Boolean(ranOn) && ranOn !== knownBasis;
    list.classList.toggle("stale", isStale);
    fill(staleness, isStale && notice("warning", "Stale", "Something has changed since these tests ran."));
    if (!isStale) return;
    for (const outcome of list.querySelectorAll(".badge.ready, .badge.failed"))
      outcome.replaceWith(badge(`${outcome.textContent} earlier`));
  }

  function update(tests, canRun, basis) {
    if (JSON.stringify(tests) !== knownTests) {
      fill(list, tests.map(testLine));
      ranOn = undefined;
    }
    [knownTests, knownBasis] = [JSON.stringify(tests), JSON.stringify(basis)];
    showStaleness();
    [element.hidden, button.hidden] = [tests.length === 0, !canRun];
    note.textContent = canRun ? "Their writes are rolled back." : "The test command runs them.";
  }
  return { element, update };
}

function testLine({ name, json, outcome, message, file, line, expected, actual }) {
  const folded = (label, text, open) =>
    text && h("details", { open }, h("summary", {}, label), h("pre", {}, indent(text)));
  return h(
    "li",
    {},
    h("div.row", {}, outcome && badge(outcome, TONES[outcome]), h("span.prose", {}, name)),
    message && h("p.prose.muted", {}, `${file}:${line}: ${message}`),
    folded("Definition", json),
    folded("Expected", expected, true),
    folded("Got", actual, true),
  );
}
