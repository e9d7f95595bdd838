// An item's form and its last result. Both outlive a reload of the definition and a look elsewhere.

import { fill, h, notice } from "./dom.js";
import { checkForm, controlNamed, controlPast64Bits, mark } from "./form.js";
import { UNKNOWN_OUTCOME } from "./mcp.js";

export const ABOUT_PARAMETER = /^(?:secure )?parameter "(.+?)" /;
// A database does not know the parameter's name.
const ABOUT_RANGE = /64 bits|out of range|overflow/i;

/**
 * `adopt(use)` takes a form's `verb` and `elements`, and its `run(signal)`. That resolves to `view()`, which
 * makes the result's elements, and the `error` if there is one.
 */
export function runner() {
  const [inputs, output] = [h("div.fields"), h("div.stack.tight")];
  const status = h("span.muted", { role: "status" });
  const submit = h("button.primary");
  const cancel = h("button", { type: "button", hidden: true, onclick: () => running.abort() }, "Cancel");
  const staleness = h("div.stack.tight");
  const form = h(
    "form.card.padded.stack",
    { onsubmit, noValidate: true, hidden: true },
    inputs,
    h("div.row", {}, submit, cancel, status, h("kbd.end", {}, "Ctrl+Enter")),
  );
  let use, version, running, last;

  async function onsubmit(event) {
    event.preventDefault();
    if (running || submit.disabled || !checkForm(form)) return;
    running = new AbortController();
    [cancel.hidden, status.textContent] = [false, "Running…"];
    const ranAt = version;
    const { view, error } = await use.run(running.signal).catch(failure);
    [running, cancel.hidden, status.textContent] = [null, true, ""];
    // The server knows every rule of a parameter, so its word is put at the field.
    const control =
      controlNamed(form, error?.match(ABOUT_PARAMETER)?.[1]) ??
      (ABOUT_RANGE.test(error) && controlPast64Bits(form));
    const isAtField = control && !control.disabled;
    last = isAtField ? null : { view, ranAt };
    redraw();
    if (!isAtField) return;
    mark(control, error.replace(ABOUT_PARAMETER, "This "));
    control.focus();
  }

  function failure({ message, cause }) {
    if (running.signal.aborted)
      return { view: () => notice("warning", "Cancelled", "It may have run already.") };
    if (cause === UNKNOWN_OUTCOME) return { view: () => notice("failed", "Outcome unknown", message) };
    return { view: () => notice("failed", "Error", message), error: message };
  }

  function redraw() {
    fill(output, last?.view());
    showStaleness();
  }

  function showStaleness() {
    const isStale = Boolean(last) && last.ranAt !== version;
    output.classList.toggle("stale", isStale);
    fill(
      staleness,
      isStale && notice("warning", "Stale", "The catalog or the caller has changed since this ran."),
    );
  }

  function adopt(latest) {
    const focused = inputs.contains(document.activeElement) && document.activeElement;
    const { selectionStart, selectionEnd } = focused;
    use = latest;
    fill(inputs, use.elements);
    [form.hidden, inputs.hidden, submit.textContent] = [false, use.elements.length === 0, use.verb];
    const successor = focused && controlNamed(form, focused.dataset.field);
    if (!successor) return;
    successor.focus();
    successor.setSelectionRange?.(
      selectionStart ?? successor.value.length,
      selectionEnd ?? successor.value.length,
    );
  }

  function update(latestVersion, isServed) {
    [version, submit.disabled] = [latestVersion, !isServed];
    showStaleness();
  }
  return { elements: [form, staleness, output], adopt, update, redraw };
}
