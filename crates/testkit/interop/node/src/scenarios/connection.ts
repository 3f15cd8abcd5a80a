// A connection's limits and its end.

import assert from "node:assert/strict";

import {
  collect,
  connect,
  expectNoResponders,
  flush,
  publishNumbers,
  scenario,
  texts,
} from "../harness.js";

scenario(
  "max-payload",
  async (url) => {
    const nc = await connect(url);
    assert.equal(nc.info?.max_payload, 1024);
    const messages = collect(nc, "blobs");
    assert.throws(() => {
      nc.publish("blobs", new Uint8Array(1025));
    }, /max_payload/);
    nc.publish("blobs", new Uint8Array(1024));
    await flush(nc);
    assert.deepEqual(
      messages.map((msg) => msg.data.length),
      [1024],
    );
  },
  "max_payload: 1024",
);

scenario(
  "max-subscriptions",
  async (url) => {
    const nc = await connect(url);
    const statuses = nc.status();
    nc.subscribe("first");
    nc.subscribe("second");
    for await (const status of statuses) {
      if (status.type === "error") {
        assert.match(status.error.message, /maximum subscriptions exceeded/);
        return;
      }
    }
    assert.fail("the client reported no error");
  },
  "max_subscriptions: 1",
);

scenario("drain", async (url) => {
  const [pub, nc] = await Promise.all([connect(url), connect(url)]);
  const handled = collect(nc, "work");
  await flush(nc);
  const sent = publishNumbers(pub, "work", 1000);
  await flush(pub);
  await nc.drain();
  assert.deepEqual(texts(handled), sent);
  await expectNoResponders(pub, "work");
});
