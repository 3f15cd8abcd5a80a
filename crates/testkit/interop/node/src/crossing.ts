// Checks and changes the buckets of xtask/examples/crossing.rs, and writes the same for it.

import assert from "node:assert/strict";

import { type KV, Kvm } from "@nats-io/kv";
import { type ObjectStore, Objm } from "@nats-io/obj";
import { headers } from "@nats-io/transport-node";

import { all, connect } from "./harness.js";

const key = "a/b=c.d-e_f";
const binary = "\x00\xff\r\n";
const report = "q3/report ???>>>.bin";
const description = "Résumé ✓";
const metadata = { owner: "finance" };
/** Two chunks and a bit. */
const content = Buffer.from(Array.from({ length: 300_000 }, (_, i) => i % 251));

export async function cross(url: string): Promise<void> {
  const nc = await connect(url);
  await checkValues(await new Kvm(nc).open("rust"));
  await checkObjects(await new Objm(nc).open("rust"));
  await writeValues(await new Kvm(nc).create("client", { history: 5 }));
  await writeObjects(await new Objm(nc).create("client"));
}

function latin1(bytes: Uint8Array | null | undefined): string {
  assert.ok(bytes);
  return Buffer.from(bytes).toString("latin1");
}

async function changes(kv: KV, key: string): Promise<unknown[]> {
  const history = await all(await kv.history({ key }));
  return history.map((entry) => [entry.revision, entry.operation, latin1(entry.value)]);
}

async function checkValues(kv: KV): Promise<void> {
  assert.equal((await kv.status()).history, 5);
  assert.deepEqual(await changes(kv, key), [
    [1, "PUT", "one"],
    [2, "PUT", binary],
  ]);
  assert.deepEqual(await changes(kv, "deleted"), [
    [3, "PUT", "kept"],
    [4, "DEL", ""],
  ]);
  assert.deepEqual(await changes(kv, "purged"), [[6, "PURGE", ""]]);
  assert.deepEqual(await changes(kv, "empty"), [[7, "PUT", ""]]);
  assert.equal(latin1((await kv.get(key))?.value), binary);
  assert.equal(latin1((await kv.get("empty"))?.value), "");
  assert.equal((await kv.get("deleted"))?.operation, "DEL");
  assert.equal((await kv.get("purged"))?.operation, "PURGE");
  assert.deepEqual(await all(await kv.keys()), [key, "empty"]);
  await kv.update(key, "three", 2);
}

async function writeValues(kv: KV): Promise<void> {
  await kv.update(key, Buffer.from(binary, "latin1"), await kv.create(key, "one"));
  await kv.put("deleted", "kept");
  await kv.delete("deleted");
  await kv.put("purged", "lost");
  await kv.purge("purged");
  await kv.put("empty", "");
}

async function checkObjects(store: ObjectStore): Promise<void> {
  const names = (await store.list()).map((info) => info.name);
  assert.deepEqual(names, [report, "empty", "latest"]);
  assert.equal(await store.get("deleted"), null);

  const info = await store.info(report);
  assert.ok(info);
  assert.deepEqual([info.description, info.metadata], [description, metadata]);
  assert.deepEqual(info.headers?.values("X-Tag"), ["a", "b"]);
  assert.deepEqual([info.size, info.chunks], [300_000, 3]);
  assert.ok(latin1(await store.getBlob(report)) === latin1(content));
  assert.deepEqual((await store.info("latest"))?.options?.link, { bucket: "rust", name: report });
  assert.ok(latin1(await store.getBlob("latest")) === latin1(content));
  assert.equal(latin1(await store.getBlob("empty")), "");
  await store.putBlob({ name: report }, Buffer.from("short"));
}

async function writeObjects(store: ObjectStore): Promise<void> {
  const tags = headers();
  tags.append("X-Tag", "a");
  tags.append("X-Tag", "b");
  const options = { max_chunk_size: 128 << 10 };
  const meta = { name: report, description, headers: tags, metadata, options };
  const info = await store.putBlob(meta, content);
  await store.putBlob({ name: "empty" }, null);
  await store.link("latest", info);
  await store.putBlob({ name: "deleted" }, Buffer.from("lost"));
  await store.delete("deleted");
}
