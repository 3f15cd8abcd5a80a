// A function given to `page.evaluate` runs in the browser, and what it returns is checked here.

import assert from "node:assert/strict";

import type { Page } from "playwright-core";

import type * as library from "./library.js";

declare const nats: typeof library;

export interface Scenario {
  run: (page: Page, url: string) => Promise<void>;
  /** One line of nats-server's syntax. ORIGIN, CERT_FILE and KEY_FILE are filled in. */
  config: string;
}

export const scenarios = new Map<string, Scenario>();

function scenario(name: string, websocket: string, rest: string, run: Scenario["run"]): void {
  scenarios.set(name, { run, config: `websocket { listen: "127.0.0.1:-1", ${websocket} }${rest}` });
}

/** Order, every length of frame header, headers and requests. */
async function messages(page: Page, url: string): Promise<void> {
  const sizes = [0, 125, 126, 65_536, 2 ** 20, 7];
  const got = await page.evaluate(
    async ([servers, sizes]) => {
      const options = { servers, reconnect: false };
      const [pub, nc] = await Promise.all([nats.wsconnect(options), nats.wsconnect(options)]);
      const numbers = nc.subscribe("numbers", { max: 5000 });
      const blobs = nc.subscribe("blobs", { max: sizes.length });
      nc.subscribe("greet", {
        callback: (_, msg): void => {
          msg.respond(`${msg.headers?.get("Greeting") ?? ""} ${msg.string()}`);
        },
      });
      await nc.flush();

      const pattern = Uint8Array.from({ length: 2 ** 20 }, (_, i) => i % 251);
      for (let i = 0; i < 5000; i++) {
        pub.publish("numbers", String(i));
      }
      for (const size of sizes) {
        pub.publish("blobs", pattern.subarray(0, size));
      }
      const seen = { inOrder: 0, intact: [] as number[], reply: "" };
      for await (const msg of numbers) {
        seen.inOrder += Number(msg.string() === String(seen.inOrder));
      }
      for await (const { data } of blobs) {
        seen.intact.push(data.every((byte, i) => byte === pattern[i]) ? data.length : -1);
      }
      const headers = nats.headers();
      headers.set("Greeting", "hello");
      seen.reply = (await pub.request("greet", "wörld", { headers, timeout: 10_000 })).string();
      await Promise.all([pub.drain(), nc.drain()]);
      return seen;
    },
    [url, sizes] as const,
  );
  assert.deepEqual(got, { inOrder: 5000, intact: sizes, reply: "hello wörld" });
}

/** "connected", or the error. */
function tryConnecting(page: Page, url: string): Promise<string> {
  return page.evaluate(
    (servers) => nats.wsconnect({ servers, reconnect: false }).then(() => "connected", String),
    url,
  );
}

// A browser always offers compression. nats-server then holds a whole frame to max_payload.
scenario("messages", "no_tls: true, compression: true", ", max_payload: 4MB", messages);
scenario("messages-over-tls", "tls { cert_file: CERT_FILE, key_file: KEY_FILE }", "", messages);

scenario("jetstream", "no_tls: true", ", jetstream { store_dir: store }", async (page, url) => {
  const got = await page.evaluate(async (servers) => {
    const nc = await nats.wsconnect({ servers, reconnect: false });
    const [js, manager] = [nats.jetstream(nc), await nats.jetstreamManager(nc)];
    await manager.streams.add({ name: "ORDERS", subjects: ["orders"] });
    await js.publish("orders", "tea");
    const order = await (await js.consumers.get("ORDERS")).next();

    const kv = await new nats.Kvm(nc).create("B");
    const changes = await kv.watch();
    await kv.put("colour", "red");
    for await (const entry of changes) {
      return [order?.string(), entry.key, entry.string()];
    }
    return [];
  }, url);
  assert.deepEqual(got, ["tea", "colour", "red"]);
});

scenario(
  "cookie-from-allowed-origin",
  "no_tls: true, allowed_origins: [ORIGIN], token_cookie: login",
  ", authorization { token: secret }",
  async (page, url) => {
    assert.match(await tryConnecting(page, url), /authorization violation/i);
    await page.context().addCookies([{ name: "login", value: "secret", url: page.url() }]);
    assert.equal(await tryConnecting(page, url), "connected");
  },
);

scenario("other-origin", "no_tls: true, same_origin: true", "", async (page, url) => {
  // A page is not told why, but the browser's console is.
  const logged = page.waitForEvent("console", (message) => message.text().includes("WebSocket"));
  assert.notEqual(await tryConnecting(page, url), "connected");
  assert.match((await logged).text(), /response code: 403/);
});
