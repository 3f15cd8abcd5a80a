// Finds and starts headless Chromium.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

import { type Browser, chromium } from "playwright-core";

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

/** No name resolves, so the browser reaches nothing but `host`. */
export function launch(host: string): Promise<Browser> {
  return chromium.launch({
    executablePath: findBrowser(),
    args: [
      "--disable-gpu",
      "--disable-quic",
      `--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE ${host}`,
      "--no-proxy-server",
    ],
  });
}
