// The table of scenarios, and the steps that they share.

import assert from "node:assert/strict";

import * as nats from "@nats-io/transport-node";

/** The longest that a scenario waits for an answer, in milliseconds. */
export const timeout = 10_000;

interface Scenario {
  run: (url: string) => Promise<void>;
  /** What the server needs, on one line of nats-server's syntax. */
  config: string;
}

export const scenarios = new Map<string, Scenario>();

/** Adds a scenario to the table. Every file in `scenarios/` is loaded. */
export function scenario(name: string, run: Scenario["run"], config = ""): void {
  scenarios.set(name, { run, config });
}

/** Does not reconnect, which would hide a connection that the server dropped. */
export function connect(
  url: string,
  options: nats.NodeConnectionOptions = {},
): Promise<nats.NatsConnection> {
  return nats.connect({ servers: url, reconnect: false, timeout, ...options });
}

/** With publishers before subscribers, all that was published has arrived afterwards. */
export async function flush(...connections: nats.NatsConnection[]): Promise<void> {
  for (const nc of connections) {
    await nc.flush();
  }
}

/** Subscribes, and returns a list that grows as messages arrive. */
export function collect(
  nc: nats.NatsConnection,
  subject: string,
  options: nats.SubscriptionOptions = {},
): nats.Msg[] {
  const messages: nats.Msg[] = [];
  nc.subscribe(subject, {
    ...options,
    callback: (error, msg): void => {
      assert.ifError(error);
      messages.push(msg);
    },
  });
  return messages;
}

export async function all<T>(items: AsyncIterable<T>): Promise<T[]> {
  const list: T[] = [];
  for await (const item of items) {
    list.push(item);
  }
  return list;
}

export function texts(messages: nats.Msg[]): string[] {
  return messages.map((msg) => msg.string());
}

/** Publishes 0, 1 and so on, and returns those payloads. */
export function publishNumbers(nc: nats.NatsConnection, subject: string, count: number): string[] {
  const payloads = Array.from({ length: count }, (_, i) => String(i));
  for (const payload of payloads) {
    nc.publish(subject, payload);
  }
  return payloads;
}

/** Answers requests on `subject` with `prefix` and the request's payload. */
export async function serve(
  nc: nats.NatsConnection,
  subject: string,
  prefix: string,
): Promise<void> {
  nc.subscribe(subject, {
    callback: (error, request): void => {
      assert.ifError(error);
      request.respond(prefix + request.string());
    },
  });
  await nc.flush();
}

export async function expectNoResponders(nc: nats.NatsConnection, subject: string): Promise<void> {
  await assert.rejects(
    nc.request(subject, "", { timeout }),
    (error) => error instanceof nats.RequestError && error.isNoResponders(),
  );
}
