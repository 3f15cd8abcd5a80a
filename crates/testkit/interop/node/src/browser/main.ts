// Checks a server from a page in headless Chromium. `cargo xtask interop browser` runs it.

import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer } from "node:http";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";

import { buildSync } from "esbuild";
import { chromium } from "playwright-core";

import { type Scenario, scenarios } from "./scenarios.js";

/** `CHROMIUM`, or the first of the usual names on `PATH`. */
function findBrowser(): string {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const paths = names.flatMap((name) => folders.map((folder) => join(folder, name)));
  const found = process.env.CHROMIUM ?? paths.find((path) => existsSync(path));
  if (found === undefined) {
    throw new Error("install chromium, or set CHROMIUM to the path of a browser like it");
  }
  return found;
}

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

  const browser = await chromium.launch({
    executablePath: findBrowser(),
    args: [
      "--disable-gpu",
      "--disable-quic",
      // No name resolves, so the browser reaches nothing but the two servers.
      `--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE ${origin.hostname}`,
      "--no-proxy-server",
    ],
  });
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
