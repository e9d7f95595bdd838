// What `validate` reports, and why the newest files are not served.

import { count, h, notice } from "./dom.js";

const MOST_SHOWN = 100;
const MOST_NAMED = 5;

export function problemNotices(problems) {
  const errorsFirst = problems.toSorted((a, b) => a.severity.localeCompare(b.severity));
  const shown = ({ severity, text }) =>
    severity === "error" ? notice("failed", "Error", text) : notice("warning", "Warning", text);
  return [
    errorsFirst.slice(0, MOST_SHOWN).map(shown),
    problems.length > MOST_SHOWN && h("p.muted", {}, `And ${problems.length - MOST_SHOWN} more.`),
  ];
}

/** An item's own problems, then the errors of what those name, such as its source, and so on. */
export function problemsOf({ kind, name, object = `${kind}/${name}` }, problems) {
  const found = new Set(problems.filter((each) => each.object.toLowerCase() === object.toLowerCase()));
  const causes = problems.filter((each) => each.severity === "error" && !/^tool\//i.test(each.object));
  for (const { message } of found) {
    const words = message.split(/[\s"';:,]+/);
    for (const cause of causes) if (words.includes(cause.object.replace(/^\w+\//, ""))) found.add(cause);
  }
  return [...found];
}

/** `hidden` are a preview's items that `caller` may not use, each with the rule that decided so. */
export function hiddenNotice(hidden, caller) {
  const lines = [...Map.groupBy(hidden, ({ rule }) => rule)].map(([rule, items]) => {
    const names = items.slice(0, MOST_NAMED).map(({ name }) => name);
    const more = items.length > MOST_NAMED ? ` and ${items.length - MOST_NAMED} more` : "";
    const why = rule === "default-deny" ? "No allow rule gives you" : `The rule ${rule} denies you`;
    return `${why} ${names.join(", ")}${more}.`;
  });
  const title = `Access policy hides ${count(hidden.length, "item")}`;
  return notice("warning", title, [`You are calling as ${caller}.`, ...lines].join("\n"));
}

export function refusalNotice({ outdated, refusal }) {
  const why = refusal.map(({ text }) => text).join("\n") || "The server's log says why.";
  return (
    outdated && notice("failed", "The last change was refused", `The version before it is served.\n${why}`)
  );
}
