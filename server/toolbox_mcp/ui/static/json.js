// JSON handled as text. JSON.parse would round large numbers, reorder columns and merge repeated ones.

const TOKENS = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]|[^\s"{}[\],:]+/g;
const DEPTHS = { "{": 1, "[": 1, "}": -1, "]": -1 };
const MAX_INDENT = 40;

/** JSON text that `stringify` writes as it is. */
export class Raw {
  constructor(text) {
    this.text = text;
  }
}

export function stringify(value) {
  if (value instanceof Raw) return value.text;
  if (Array.isArray(value)) return `[${value.map(stringify)}]`;
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  const members = Object.entries(value).filter(([, member]) => member !== undefined);
  return `{${members.map(([key, member]) => `${JSON.stringify(key)}:${stringify(member)}`)}}`;
}

/** As JSON.parse, but an integer that it would round stays `Raw`. */
export const parseExactly = (text) =>
  JSON.parse(text, (_, value, { source = "" } = {}) =>
    /^-?\d+$/.test(source) && !Number.isSafeInteger(value) ? new Raw(source) : value,
  );

/** The text of each number in a JSON text. */
export const numbersIn = (text) => (text.match(TOKENS) ?? []).filter((token) => /^[-+.\d]/.test(token));

export function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** The text of each element of an array, or of each key and value of an object in turn. */
export function split(text) {
  const parts = [];
  let depth = 0;
  let start = 0;
  for (const { 0: token, index } of text.matchAll(TOKENS)) {
    if (depth === 1 && ",:}]".includes(token)) parts.push(text.slice(start, index).trim());
    depth += DEPTHS[token] ?? 0;
    if (depth === 1 && ",:{[".includes(token)) start = index + 1;
  }
  return parts.filter(Boolean);
}

export function indent(text) {
  let depth = 0;
  let previous = "";
  const laidOut = (token) => {
    const [opened, closes] = [DEPTHS[previous] === 1, DEPTHS[token] === -1];
    if (closes) depth -= 1;
    const breaks = previous === "," || opened !== closes;
    const space = breaks ? `\n${"  ".repeat(Math.min(depth, MAX_INDENT))}` : previous === ":" ? " " : "";
    if (DEPTHS[token] === 1) depth += 1;
    previous = token;
    return space + token;
  };
  return text.match(TOKENS).map(laidOut).join("");
}
