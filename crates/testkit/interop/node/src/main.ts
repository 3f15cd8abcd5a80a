// Checks a server with the Node client. `cargo xtask interop node` runs it.

import { readdirSync } from "node:fs";

import { cross } from "./crossing.js";
import { scenarios } from "./harness.js";

const folder = new URL("scenarios/", import.meta.url);
for (const file of readdirSync(folder)) {
  await import(new URL(file, folder).href);
}

const [command, name, url] = process.argv.slice(2);
const chosen = scenarios.get(name ?? "");
if (command === "list") {
  for (const [name, { config }] of [...scenarios].sort(([a], [b]) => a.localeCompare(b))) {
    console.log(`${name}\t${config}`);
  }
} else if (command === "run" && chosen && url) {
  await chosen.run(url);
  // The scenario's open connections would keep the process alive.
  process.exit(0);
} else if (command === "cross" && process.argv[3]) {
  await cross(process.argv[3]);
  process.exit(0);
} else {
  console.error("usage: main.js list | main.js run NAME URL | main.js cross URL");
  process.exit(2);
}
