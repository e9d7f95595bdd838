// What a tool, prompt or resource returned.

import { copyButton, count, h, notice } from "./dom.js";
import { indent, isJson, split } from "./json.js";
import { table } from "./table.js";
import { tabbedCard } from "./tabs.js";

const TRUNCATED = "toolbox-operator.dev/truncated";
const WARNINGS = "toolbox-operator.dev/warnings";
const REPLAYED = "toolbox-operator.dev/replayed";
const FORMAT = "toolbox-operator.dev/format";

const pre = (text) => h("pre", { tabIndex: 0 }, text);
const said = (text) => h("p.padded", {}, text);
const elapsed = (milliseconds) =>
  milliseconds < 1000 ? `${Math.round(milliseconds)} ms` : `${(milliseconds / 1000).toFixed(2)} s`;

/** `rows` are JSON texts, if the result has rows. */
export function partsOf(result) {
  const truncation = result._meta?.[TRUNCATED];
  const notices = [truncation, result._meta?.[REPLAYED], result._meta?.[WARNINGS]].filter(Boolean);
  const blocks = result.content.slice(0, result.content.length - notices.length);
  const isTable = result._meta?.[FORMAT] === "table";
  return { truncation, blocks, isTable, rows: isTable ? rowsOfTable(blocks[0].text) : rowsOf(blocks) };
}

/** `app`, if the tool has one, makes its view. */
export function toolResult(result, milliseconds, app) {
  if (result.isError) {
    return notice(
      "failed",
      `Failed in ${elapsed(milliseconds)}`,
      result.content.map(({ text }) => text).join("\n"),
    );
  }
  const { truncation, blocks, isTable, rows } = partsOf(result);
  const changed = result.structuredContent?.rowsAffected;
  const isOnlyCount = changed !== undefined && result.structuredContent.rows?.length === 0;
  const change = changed === undefined ? "" : `${count(changed, "row")} changed`;
  const json = () => indent(isTable ? blocks[0].text : rows ? `[${rows}]` : JSON.stringify(blocks));
  const views = rows
    ? { Table: () => (isOnlyCount ? said(`${change}.`) : rows.length ? table(rows) : said("No rows.")) }
    : { Content: () => blocks.map(contentBlock) };
  const counts = [rows && !isOnlyCount && count(rows.length, "row"), change].filter(Boolean).join(", ");
  const summary = h("span.muted", {}, `${counts && `${counts} in `}${elapsed(milliseconds)}`);
  return [
    result._meta?.[REPLAYED] &&
      notice("warning", "Repeated", "This call was made before, so it wrote nothing. This is its first result."),
    result._meta?.[WARNINGS] && notice("warning", "The database warns", result._meta[WARNINGS]),
    truncation && notice("warning", "Truncated", truncation),
    tabbedCard(
      "Result",
      { ...views, JSON: () => pre(json()), ...(app && { App: app }) },
      summary,
      copyButton(json),
    ),
  ];
}

function rowsOfTable(text) {
  const [, columns, , rows] = split(text);
  const names = split(columns);
  return split(rows).map((row) => `{${split(row).map((value, at) => `${names[at]}:${value}`)}}`);
}

/** The JSON text of each row, as blocks or an array; null if the blocks are not data. */
function rowsOf(blocks) {
  if (!blocks.every((block) => block.type === "text" && isJson(block.text))) return null;
  const texts = blocks.map(({ text }) => text.trim());
  return texts.length === 1 && texts[0].startsWith("[") ? split(texts[0]) : texts;
}

export function promptResult({ messages }) {
  const message = ({ role, content }) =>
    tabbedCard(`Message from ${role}`, { [role]: () => contentBlock(content) });
  return messages.map(message);
}

export function resourceResult({ contents }) {
  return contents.map((content) =>
    tabbedCard(
      "Content",
      { Content: () => resourceContent(content) },
      h("span.muted", {}, content.mimeType),
      content.text && copyButton(() => content.text),
    ),
  );
}

function contentBlock(block) {
  if (block.type === "resource") return resourceContent(block.resource);
  return block.data ? media(block.mimeType, block.data) : pre(block.text ?? block.uri);
}

function resourceContent({ text, blob, mimeType = "" }) {
  if (text === undefined) return media(mimeType, blob);
  return pre(mimeType.includes("json") && isJson(text) ? indent(text) : text);
}

function media(mimeType, base64) {
  const src = `data:${mimeType};base64,${base64}`;
  if (mimeType.startsWith("image/")) return h("img", { src, alt: "The returned image" });
  if (mimeType.startsWith("audio/")) return h("audio", { src, controls: true });
  return pre(`${count(atob(base64).length, "byte")} of ${mimeType || "binary data"}`);
}
