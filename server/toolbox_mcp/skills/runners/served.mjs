// Calls one tool of a served toolset. Arguments and rows are passed on as text, so large numbers stay exact.

const NOTICES = ["truncated", "replayed", "warnings"].map((name) => `toolbox-operator.dev/${name}`);
const FORMAT = "toolbox-operator.dev/format";

export async function run(settings, json) {
  try {
    const { content, isError, _meta } = await call(settings, json);
    const texts = content.map((block) => block.text ?? JSON.stringify(block));
    if (isError) throw new Error(texts.join("\n"));
    for (const said of NOTICES.map((key) => _meta?.[key]).filter(Boolean)) {
      const block = texts.pop();
      console.error(said === true ? JSON.parse(block).notice : said);
    }
    const isWhole =
      _meta?.[FORMAT] === "table" || !texts.every(isJson) || (texts.length === 1 && texts[0].startsWith("["));
    console.log(isWhole ? texts.join("\n") : `[${texts.join(",\n")}]`);
  } catch (error) {
    console.error(
      `Error: ${error.cause ? `cannot reach ${settings.url}: ${error.cause.message}` : error.message}`,
    );
    process.exitCode = 1;
  }
}

async function call({ tool, url, tokens }, json) {
  if (!isJson(json) || !json.trimStart().startsWith("{"))
    throw new Error("the arguments must be a JSON object");
  const headers = { "content-type": "application/json", accept: "application/json" };
  for (const [header, variable] of Object.entries({ authorization: "TOOLBOX_TOKEN", ...tokens })) {
    const token = process.env[variable]?.trim();
    // fetch would quote a bad value in its error.
    if (token && /[^!-~]/.test(token)) throw new Error(`${variable} must hold only the token`);
    if (token) headers[header] = header === "authorization" ? `Bearer ${token}` : token;
  }
  const params = `{"name":${JSON.stringify(tool)},"arguments":${json}}`;
  const body = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":${params}}`;
  const response = await fetch(url, { method: "POST", headers, body, redirect: "error" });
  const { result, error } = await response.json().catch(() => ({}));
  if (!result) throw new Error(error?.message ?? `${url} answered with HTTP ${response.status}`);
  return result;
}

function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
