// Prints the official JSON Schemas of MCP, oldest first. The conformance suite bundles them, and exports none.
import { readFileSync } from "node:fs";
import { runInNewContext } from "node:vm";

const bundle = readFileSync("node_modules/@modelcontextprotocol/conformance/dist/index.js", "utf8");
const start = bundle.search(/\{\$schema:`[^`]*`,definitions:/);
const literals = bundle.slice(start, bundle.indexOf(";const ", start)).split(/,\w+=(?=\{\$schema:)/);
console.log(JSON.stringify(literals.map((literal) => runInNewContext(`(${literal})`))));
