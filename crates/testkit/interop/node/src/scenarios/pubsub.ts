// Publishing and subscribing.

import assert from "node:assert/strict";

import * as nats from "@nats-io/transport-node";

import {
  collect,
  connect,
  expectNoResponders,
  flush,
  publishNumbers,
  scenario,
  texts,
} from "../harness.js";

scenario("pub-sub-order", async (url) => {
  const [pub, a, b] = await Promise.all([connect(url), connect(url), connect(url)]);
  const [first, second] = [collect(a, "numbers"), collect(b, "numbers")];
  await flush(a, b);
  const sent = publishNumbers(pub, "numbers", 10_000);
  await flush(pub, a, b);
  assert.deepEqual(texts(first), sent);
  assert.deepEqual(texts(second), sent);
});

scenario("wildcards", async (url) => {
  const nc = await connect(url);
  const [star, tail, middle] = [collect(nc, "a.*"), collect(nc, "a.>"), collect(nc, "*.b.*")];
  for (const subject of ["a", "a.b", "a.b.c", "x.b.c", "x.y"]) {
    nc.publish(subject, subject);
  }
  await flush(nc);
  assert.deepEqual(texts(star), ["a.b"]);
  assert.deepEqual(texts(tail), ["a.b", "a.b.c"]);
  assert.deepEqual(texts(middle), ["a.b.c", "x.b.c"]);
});

scenario("queue-groups", async (url) => {
  const [pub, a, b] = await Promise.all([connect(url), connect(url), connect(url)]);
  const first = collect(a, "work", { queue: "workers" });
  const second = collect(b, "work", { queue: "workers" });
  const audit = collect(b, "work", { queue: "audit" });
  await flush(a, b);
  const sent = publishNumbers(pub, "work", 1000);
  await flush(pub, a, b);
  assert.deepEqual(texts(audit), sent);
  assert.deepEqual(texts([...first, ...second]).sort(), sent.toSorted());
  // A fair choice gives each 500, give or take 16.
  assert.equal(Math.min(first.length, second.length, 350), 350);
});

scenario("headers", async (url) => {
  const nc = await connect(url);
  const messages = collect(nc, "traced");
  const headers = nats.headers();
  headers.append("Trace-Id", "abc");
  headers.append("lower", "one");
  headers.append("lower", "two: 2");
  nc.publish("traced", "body", { headers });
  nc.publish("traced", "", { headers });
  await flush(nc);
  assert.deepEqual(texts(messages), ["body", ""]);
  for (const msg of messages) {
    assert.deepEqual([...(msg.headers ?? [])], [...headers]);
  }
});

// The client hides messages of a subscription that it has ended, so this scenario and the next ask
// the server: a request finds no responders.
scenario("unsubscribe", async (url) => {
  const nc = await connect(url);
  const sub = nc.subscribe("news");
  nc.publish("news");
  await flush(nc);
  assert.equal(sub.getReceived(), 1);
  sub.unsubscribe();
  await expectNoResponders(nc, "news");
});

scenario("auto-unsubscribe", async (url) => {
  const nc = await connect(url);
  const messages = collect(nc, "news", { max: 3 });
  const sent = publishNumbers(nc, "news", 3);
  await expectNoResponders(nc, "news");
  assert.deepEqual(texts(messages), sent);
});

scenario("no-echo", async (url) => {
  const [quiet, other] = await Promise.all([connect(url, { noEcho: true }), connect(url)]);
  const [own, others] = [collect(quiet, "chat"), collect(other, "chat")];
  await flush(quiet, other);
  quiet.publish("chat", "quiet");
  await flush(quiet);
  other.publish("chat", "other");
  await flush(other, quiet);
  assert.deepEqual(texts(own), ["other"]);
  assert.deepEqual(texts(others), ["quiet", "other"]);
});

scenario("large-payloads", async (url) => {
  const [pub, nc] = await Promise.all([connect(url), connect(url)]);
  const messages = collect(nc, "blobs");
  await flush(nc);
  const pattern = Uint8Array.from({ length: 2 ** 20 }, (_, i) => i % 251);
  const sizes = [0, 1, 4095, 65536, 2 ** 20, 7, 2 ** 20 - 1];
  for (const size of sizes) {
    pub.publish("blobs", pattern.subarray(0, size));
  }
  await flush(pub, nc);
  assert.deepEqual(
    messages.map((msg) => msg.data.length),
    sizes,
  );
  assert.ok(messages.every((msg) => msg.data.every((byte, i) => byte === pattern[i])));
});
