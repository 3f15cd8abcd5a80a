// Key-Value buckets and object stores.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";

import { Kvm } from "@nats-io/kv";
import { Objm } from "@nats-io/obj";

import { all, connect, scenario } from "../harness.js";

const config = "jetstream { store_dir: store }";

scenario(
  "kv-revisions",
  async (url) => {
    const kv = await new Kvm(await connect(url)).create("B", { history: 2 });
    assert.equal(await kv.create("a", "one"), 1);
    await assert.rejects(kv.create("a", ""), { code: 10071 });
    assert.equal(await kv.update("a", "two", 1), 2);
    await assert.rejects(kv.update("a", "", 1), { code: 10071 });
    assert.equal((await kv.get("a", { revision: 1 }))?.string(), "one");

    await kv.put("b", "other");
    await kv.delete("a");
    assert.equal((await kv.get("a"))?.operation, "DEL");
    const history = await all(await kv.history({ key: "a" }));
    assert.deepEqual(
      history.map((entry) => entry.revision),
      [2, 4],
    );
    assert.deepEqual(await all(await kv.keys()), ["b"]);
    await kv.purge("a");
    assert.equal((await kv.status()).values, 2);
  },
  config,
);

scenario(
  "kv-watch",
  async (url) => {
    const kv = await new Kvm(await connect(url)).create("B", { markerTTL: 60_000 });
    await kv.put("app.a", "old");
    await kv.put("app.a", "new");
    await kv.put("other", "unseen");
    const seen: string[] = [];
    for await (const entry of await kv.watch({ key: "app.*" })) {
      if (seen.push(`${entry.operation} ${entry.key} ${entry.string()}`) === 1) {
        await kv.create("app.lease", "held", "1s");
      } else if (seen.length === 3) {
        break;
      }
    }
    assert.deepEqual(seen, ["PUT app.a new", "PUT app.lease held", "PURGE app.lease "]);
  },
  config,
);

scenario(
  "objects",
  async (url) => {
    const store = await new Objm(await connect(url)).create("B");
    const content = randomBytes(3_000_000);
    await store.link("latest", await store.putBlob({ name: "report" }, content));
    assert.ok(content.equals((await store.getBlob("latest")) ?? Buffer.alloc(0)));

    await store.putBlob({ name: "report" }, Buffer.from("short"));
    assert.equal((await store.getBlob("report"))?.length, 5);
    assert.ok((await store.status()).size < 10_000);
    await store.delete("latest");
    assert.equal(await store.get("latest"), null);
    assert.equal((await store.list()).length, 1);
    assert.equal((await store.seal()).sealed, true);
  },
  config,
);
