// What is bundled into the page, where it is the global `nats`.

export { jetstream, jetstreamManager } from "@nats-io/jetstream";
export { Kvm } from "@nats-io/kv";
export { headers, wsconnect } from "@nats-io/nats-core";
