// Checks the console of the server that leads ORDERS. `cargo xtask interop operations/console` runs it.
// With SCREENSHOT set to a path, it saves a picture of the page there.

import assert from "node:assert/strict";

import { AckPolicy, jetstreamManager } from "@nats-io/jetstream";
import type { Page } from "playwright-core";

import { connect } from "../harness.js";
import { launch } from "./chromium.js";

const MARKUP = '<img src=x onerror="document.title=1">';

/** Waits for a row of a section that has each of `cells`. */
async function row(page: Page, section: string, ...cells: string[]): Promise<void> {
  let rows = page.locator(`#${section} tr`);
  for (const cell of cells) {
    rows = rows.filter({ has: page.getByRole("cell", { name: cell, exact: true }) });
  }
  await rows.waitFor();
}

async function check(page: Page, url: string, origin: string): Promise<void> {
  const nc = await connect(url, { name: MARKUP });
  const manager = await jetstreamManager(nc);
  for (const [durable_name, config] of Object.entries({
    "<bPAUSED": { pause_until: "2100-01-01T00:00:00Z" },
    LIMITED: { max_ack_pending: 1 },
    KEYED: { metadata: { "gnatwire.order_by": "subject" } },
  })) {
    await manager.consumers.add("ORDERS", {
      durable_name,
      ack_policy: AckPolicy.Explicit,
      ...config,
    });
  }
  // Each gets one message, and waits for another.
  nc.subscribe("pulled");
  for (const name of ["LIMITED", "KEYED"]) {
    nc.publish(`$JS.API.CONSUMER.MSG.NEXT.ORDERS.${name}`, "2", { reply: "pulled" });
  }
  await manager.streams.add({ name: "KV_settings", subjects: ["$KV.settings.>"], num_replicas: 3 });
  const traffic = setInterval(() => {
    nc.publish("noise", "x");
  }, 10);

  const faults: string[] = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => faults.push(message.text()));
  page.on("request", (request) => {
    if (!request.url().startsWith(`${origin}/`) || request.method() !== "GET")
      faults.push(request.url());
  });
  await page.goto(origin);
  await page.getByRole("status").getByText("healthy").waitFor();
  await row(page, "consumers", "BILLING", "no pulls", "3");
  await row(page, "consumers", "<bPAUSED", "paused", "5");
  await row(page, "consumers", "LIMITED", "ack limit reached");
  await row(page, "consumers", "KEYED", "key blocked");
  await row(page, "streams", "ORDERS", "file × 3", "5");
  await row(page, "streams", "settings", "key-value");
  await row(page, "connections", MARKUP, "SHOP", "app");
  await page
    .locator("#charts b")
    .first()
    .filter({ hasText: /^[1-9]/ })
    .waitFor();
  assert.equal(await page.locator("#topology circle").count(), 3);
  assert.equal(await page.locator("#topology line.route").count(), 2);
  assert.equal(await page.locator("img, form, button").count(), 0);
  assert.doesNotMatch(await page.content(), /order-1/);
  if (process.env.SCREENSHOT)
    await page.screenshot({ path: process.env.SCREENSHOT, fullPage: true });

  await page.getByRole("searchbox").fill("limit");
  await page.locator("#consumers small").getByText("1", { exact: true }).waitFor();
  assert.deepEqual(faults, []);
  await page.context().setOffline(true);
  await page.getByText("the server does not answer").waitFor();
  clearInterval(traffic);
  await nc.close();
}

const [url, origin] = process.argv.slice(2);
assert(url && origin, "usage: console.js NATS_URL MONITOR_URL");
const browser = await launch(new URL(origin).hostname);
try {
  const page = await browser.newPage();
  page.setDefaultTimeout(15_000);
  await check(page, url, origin);
} finally {
  await browser.close();
}
