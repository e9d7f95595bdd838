// Runs one tool of the configuration in this skill's assets.

import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { join } from "node:path";

export function run({ tool, command: [program, ...options], config }, json) {
  const file = join(fileURLToPath(new URL("../assets", import.meta.url)), config);
  const words = [
    ...options,
    "invoke",
    "--config",
    file,
    "--log-level",
    "error",
    "--user-agent-metadata",
    "skills",
  ];
  // No shell, so that the arguments stay text.
  const { status, error } = spawnSync(program, [...words, "--", tool, json], { stdio: "inherit" });
  if (error) console.error(`Error: cannot run ${program} (${error.code}); is it installed and on the PATH?`);
  process.exitCode = status ?? 1;
}
