// Checks a server from a page in headless Chromium. `cargo xtask interop browser` runs it.

import { once } from "node:events";
import { createServer } from "node:http";
import { fileURLToPath } from "node:url";

import { buildSync } from "esbuild";

import { launch } from "./chromium.js";
import { type Scenario, scenarios } from "./scenarios.js";

async function run(scenario: Scenario, url: string, origin: URL): Promise<void> {
  const { outputFiles } = buildSync({
    entryPoints: [fileURLToPath(new URL("library.js", import.meta.url))],
    bundle: true,
    globalName: "nats",
    write: false,
  });
  const site = createServer((request, response) => {
    const isScript = request.url === "/nats.js";
    response.setHeader("Content-Type", isScript ? "text/javascript" : "text/html");
    response.end(isScript ? outputFiles[0]?.contents : '<script src="/nats.js"></script>');
  });
  await once(site.listen(Number(origin.port), origin.hostname), "listening");

  const browser = await launch(origin.hostname);
  try {
    // The certificate of a wss:// server is made for the test.
    const page = await browser.newPage({ ignoreHTTPSErrors: true });
    await page.goto(origin.href);
    await scenario.run(page, url);
  } finally {
    await browser.close();
    site.close();
  }
}

const [command, name, url, origin] = process.argv.slice(2);
const chosen = scenarios.get(name ?? "");
if (command === "list") {
  for (const [name, { config }] of scenarios) {
    console.log(`${name}\t${config}`);
  }
} else if (command === "run" && chosen && url && origin) {
  await run(chosen, url, new URL(origin));
} else {
  console.error("usage: main.js list | main.js run NAME URL ORIGIN");
  process.exit(2);
}
