// A card with tabs.

import { fill, h } from "./dom.js";

/** `views` maps each label to a function that makes its content. `extras` go at the end of the bar. */
export function tabbedCard(label, views, ...extras) {
  const panel = h("div", { role: "tabpanel", "aria-label": label });
  const tabs = Object.keys(views).map((name) =>
    h("button", { type: "button", role: "tab", onclick: (event) => select(event.target) }, name),
  );

  function select(chosen) {
    for (const tab of tabs) {
      tab.ariaSelected = String(tab === chosen);
      tab.tabIndex = tab === chosen ? 0 : -1;
    }
    fill(panel, views[chosen.textContent]());
  }

  function onkeydown(event) {
    const step = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
    if (!step) return;
    const next = tabs.at((tabs.indexOf(event.target) + step) % tabs.length);
    next.focus();
    select(next);
  }

  select(tabs[0]);
  const bar = h("div.bar", {}, h("div", { role: "tablist", onkeydown }, tabs), extras);
  return h("section.card", { "aria-label": label }, bar, panel);
}
