// Form fields made from a JSON Schema.

import { badge, fill, h } from "./dom.js";
import { Raw, isJson, numbersIn, stringify } from "./json.js";

const NUMBERS = {
  integer: [/^[-+]?\d+$/, "Enter a whole number."],
  number: [/^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$/, "Enter a number."],
};
// An example value could be one that the parameter refuses.
const SHAPES = { array: "JSON: […]", object: "JSON: {…}" };

let lastId = 0;

/**
 * Returns `elements`, and `read()` for their values. An empty field is left out, so that its default applies.
 * `drafts` remembers what was typed, and `claimed` names the services of each value that a token supplies.
 * `choices` has the JSON of the allowed values that the schema has no `enum` for.
 * `check(text)` may give a further complaint.
 */
export function fields(schema = {}, { claimed = {}, choices = {}, drafts = new Map(), ...options } = {}) {
  const own = (map, name) => (Object.hasOwn(map, name) ? map[name] : null);
  const made = Object.entries(schema.properties ?? {}).map(([name, property]) => {
    const services = own(claimed, name);
    const required = !services && (schema.required ?? []).includes(name);
    return field(name, property, { ...options, drafts, services, required, listed: own(choices, name) });
  });
  return {
    elements: made.map(({ element }) => element),
    read: () => Object.fromEntries(made.flatMap(({ entries }) => entries())),
  };
}

/** Says at a control why its value will not do. An empty message clears that. */
export function mark(control, message) {
  control.ariaInvalid = message ? "true" : null;
  control.parentElement.querySelector(".complaint").textContent = message;
}

/** Whether the form can be sent. If not, each fault is marked, and the first takes the focus. */
export function checkForm(form) {
  const controls = [...form.querySelectorAll("[data-field]")];
  for (const control of controls) mark(control, control.validationMessage);
  const first = controls.find((control) => control.validationMessage);
  first?.focus();
  return !first;
}

export const controlNamed = (form, name) =>
  [...form.querySelectorAll("[data-field]")].find((control) => control.dataset.field === name);

/** The first control that holds an integer past 64 bits, which only some databases and columns take. */
export const controlPast64Bits = (form) =>
  [...form.querySelectorAll("[data-field]:not([data-type=string])")].find(({ value }) =>
    numbersIn(value).some((text) => /^[-+]?\d+$/.test(text) && BigInt.asIntN(64, text) !== BigInt(text)),
  );

function field(name, property, { drafts, services, required, listed, secure, check }) {
  const id = `field-${++lastId}`;
  const choices = choicesOf(property, listed);
  const notes = [typeOf(property), boundsOf(property), !required && !services && "optional"];
  const element = h("div.field");
  let control;

  function build() {
    const draft = (!services && drafts.get(name)) || "";
    control = services
      ? h("input", { disabled: true, placeholder: `From your ${services.join(" or ")} token` })
      : controlFor(name, property, { choices, secure, draft });
    Object.assign(control, { id, required, value: draft, oninput, onpaste });
    Object.assign(control.dataset, { field: name, type: property.type });
    control.setAttribute("aria-describedby", `${id}-complaint ${id}-help`);
    element.classList.toggle("wide", control.rows > 1);
    fill(
      element,
      h(
        "div.row",
        {},
        h("label", { htmlFor: id }, property.title ?? name),
        h("small", {}, notes.filter(Boolean).join(", ")),
        secure && badge("secure", "warning"),
      ),
      control,
      h("small.complaint", { id: `${id}-complaint` }),
      h("small.prose", { id: `${id}-help` }, property.description),
    );
    validate();
  }

  const validate = () =>
    control.setCustomValidity(
      control.value && (complaint(property, control.value) || check?.(control.value) || ""),
    );

  function oninput() {
    drafts.set(name, control.value);
    validate();
    mark(control, "");
  }

  // A password field cannot hold a line break, so it gives way to a masked text area.
  function onpaste(event) {
    const pasted = event.clipboardData.getData("text");
    if (control.type !== "password" || !pasted.includes("\n")) return;
    event.preventDefault();
    const { value, selectionStart, selectionEnd } = control;
    drafts.set(name, value.slice(0, selectionStart) + pasted + value.slice(selectionEnd));
    build();
    control.focus();
  }

  function entries() {
    const text = control.value;
    return text === ""
      ? []
      : [[name, choices?.has(text) ? fromJson(choices.get(text)) : valueOf(property, text)]];
  }

  build();
  return { element, entries };
}

/** The JSON of each choice, by the text that a person would type for it. */
function choicesOf({ enum: values, type }, listed) {
  const choices = listed ?? (values ?? (type === "boolean" ? [true, false] : null))?.map(stringify);
  return (
    choices && new Map(choices.map((json) => [(json.startsWith('"') && JSON.parse(json)) || json, json]))
  );
}

function controlFor(name, property, { choices, secure, draft }) {
  const placeholder = "default" in property ? `Default: ${textOf(property.default)}` : SHAPES[property.type];
  if (choices) {
    // What was typed before a reload stays, though the server may now refuse it.
    const texts = new Set(["", ...choices.keys(), draft]);
    const options = [...texts].map((value) => h("option", { value }, value || placeholder || "Choose…"));
    return h("select", {}, options);
  }
  const common = { placeholder, autocomplete: "off", spellcheck: false };
  if (secure && !draft.includes("\n")) return h("input", { ...common, type: "password" });
  const isLong = property.type === "string" && /sql|statement|query/i.test(name);
  const isJsonText = property.type in SHAPES || !property.type;
  if (!secure && (isLong || isJsonText)) return h("textarea.code", { ...common, rows: isLong ? 3 : 1 });
  // An input would turn a pasted line break into a space.
  return h(`textarea.${secure ? "masked" : ""}`, { ...common, rows: 1, onkeydown: submitOnEnter });
}

function submitOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.ctrlKey || event.metaKey || event.isComposing) return;
  event.preventDefault();
  event.target.form.querySelector("button.primary").click();
}

const textOf = (value) => (typeof value === "string" ? value : stringify(value));

function typeOf({ type, items, additionalProperties }) {
  const inner = items ?? additionalProperties;
  const elements = inner?.type && [`${inner.type}s`, boundsOf(inner)].filter(Boolean).join(" ");
  return elements ? `${type} of ${elements}` : type;
}

function boundsOf({ minimum, maximum }) {
  const [least, most] = [minimum, maximum].map((bound) => bound !== undefined && stringify(bound));
  return least && most ? `${least} to ${most}` : (least && `from ${least}`) || (most && `up to ${most}`);
}

const fromJson = (json) => (json.startsWith('"') ? JSON.parse(json) : new Raw(json));

function valueOf({ type }, text) {
  if (type === "string") return text;
  if (!(type in NUMBERS)) return fromJson(text.trim());
  // JSON has no +5, 05, .5 or 5.
  const [, sign, whole, fraction, exponent] = text.trim().match(/^\+?(-?)0*(\d*)\.?(\d*)(.*)$/);
  return new Raw(`${sign}${whole || 0}${fraction && `.${fraction}`}${exponent}`);
}

function complaint({ type }, text) {
  if (type === "string") return "";
  const [pattern, advice] = NUMBERS[type] ?? [];
  if (pattern && !pattern.test(text.trim())) return advice;
  if (!pattern && !isJson(text)) return "Enter JSON, with double quotes around each text.";
  if (type === "object" && !text.trim().startsWith("{")) return "Enter a JSON object.";
  return numbersIn(text).every(isFinite) ? "" : "A number must be between -1.79e308 and 1.79e308.";
}
