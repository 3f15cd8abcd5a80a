// Streams and consumers.

import assert from "node:assert/strict";

import { AckPolicy, RetentionPolicy, jetstream, jetstreamManager } from "@nats-io/jetstream";
import type { JetStreamClient, JetStreamManager } from "@nats-io/jetstream";

import { connect, scenario, timeout } from "../harness.js";

const config = "jetstream { store_dir: store }";
const durable = { durable_name: "C", ack_policy: AckPolicy.Explicit };

function numbers(count: number): string[] {
  return Array.from({ length: count }, (_, i) => String(i));
}

/** Creates the stream ORDERS, and stores 0, 1 and so on under orders.new. */
async function orders(
  url: string,
  count: number,
  retention: RetentionPolicy = RetentionPolicy.Limits,
): Promise<[JetStreamClient, JetStreamManager]> {
  const nc = await connect(url);
  const [js, manager] = [jetstream(nc, { timeout }), await jetstreamManager(nc, { timeout })];
  await manager.streams.add({ name: "ORDERS", subjects: ["orders.*"], retention });
  const acks = await Promise.all(numbers(count).map((text) => js.publish("orders.new", text)));
  assert.deepEqual(
    acks.map((ack) => String(ack.seq - 1)),
    numbers(count),
  );
  return [js, manager];
}

scenario(
  "jetstream-manage",
  async (url) => {
    const [, manager] = await orders(url, 5);
    const { streams, direct } = manager;
    assert.equal(await streams.find("orders.new"), "ORDERS");
    await assert.rejects(streams.add({ name: "ORDERS" }), { code: 10058 });
    const updated = await streams.update("ORDERS", { max_msgs: 3, allow_direct: true });
    assert.equal(updated.state.first_seq, 3);
    await streams.deleteMessage("ORDERS", 5);
    const batch: string[] = [];
    for await (const stored of await direct.getBatch("ORDERS", { seq: 1, batch: 10 })) {
      batch.push(stored.string());
    }
    assert.deepEqual(batch, ["2", "3"]);
    assert.equal((await streams.purge("ORDERS", { keep: 1 })).purged, 1);
    assert.equal(await streams.getMessage("ORDERS", { seq: 3 }), null);
    await streams.delete("ORDERS");
    await assert.rejects(streams.info("ORDERS"), { code: 10059 });
  },
  config,
);

scenario(
  "jetstream-publish",
  async (url) => {
    const [js] = await orders(url, 1000);
    for (const duplicate of [false, true]) {
      const ack = await js.publish("orders.new", "", { msgID: "once" });
      assert.deepEqual([ack.seq, ack.duplicate], [1001, duplicate]);
    }
    const stale = js.publish("orders.new", "", { expect: { lastSequence: 1 } });
    await assert.rejects(stale, { code: 10071 });
  },
  config,
);

scenario(
  "jetstream-pull",
  async (url) => {
    const [js, manager] = await orders(url, 1);
    await manager.consumers.add("ORDERS", durable);
    const consumer = await js.consumers.get("ORDERS", "C");
    (await consumer.next())?.nak();
    const again = await consumer.next();
    assert.deepEqual([again?.string(), again?.info.deliveryCount], ["0", 2]);
    assert.ok(await again?.ackAck());
    assert.equal((await consumer.info()).ack_floor.stream_seq, 1);
    assert.equal(await consumer.next({ expires: 1000 }), null);
  },
  config,
);

scenario(
  "jetstream-work-queue",
  async (url) => {
    const [js, manager] = await orders(url, 300, RetentionPolicy.Workqueue);
    await manager.consumers.add("ORDERS", durable);
    const consumer = await js.consumers.get("ORDERS", "C");
    const done: string[] = [];
    for await (const message of await consumer.consume({ max_bytes: 4096 })) {
      assert.ok(await message.ackAck());
      if (done.push(message.string()) === 300) {
        break;
      }
    }
    assert.deepEqual(done, numbers(300));
    assert.equal((await manager.streams.info("ORDERS")).state.messages, 0);
  },
  config,
);

scenario(
  "jetstream-ordered",
  async (url) => {
    const [js] = await orders(url, 1000);
    const received: string[] = [];
    for await (const message of await (await js.consumers.get("ORDERS")).consume()) {
      received.push(message.string());
      if (message.info.pending === 0) {
        break;
      }
    }
    assert.deepEqual(received, numbers(1000));
  },
  config,
);
