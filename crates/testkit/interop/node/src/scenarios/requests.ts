// Requests and their replies.

import assert from "node:assert/strict";

import { connect, expectNoResponders, scenario, serve, texts, timeout } from "../harness.js";

scenario("request-reply", async (url) => {
  await serve(await connect(url), "greet", "hello ");
  const nc = await connect(url);
  const names = Array.from({ length: 200 }, (_, i) => String(i));
  const replies = await Promise.all(names.map((name) => nc.request("greet", name, { timeout })));
  assert.deepEqual(
    texts(replies),
    names.map((name) => `hello ${name}`),
  );
});

scenario("scatter-gather", async (url) => {
  for (const name of ["a", "b", "c"]) {
    await serve(await connect(url), "survey", name);
  }
  const nc = await connect(url);
  const answers: string[] = [];
  const options = { strategy: "count", maxMessages: 3, maxWait: timeout } as const;
  for await (const reply of await nc.requestMany("survey", "!", options)) {
    answers.push(reply.string());
  }
  assert.deepEqual(answers.sort(), ["a!", "b!", "c!"]);
});

scenario("no-responders", async (url) => {
  const nc = await connect(url);
  await expectNoResponders(nc, "greet");
  await serve(await connect(url), "greet", "hello");
  assert.equal((await nc.request("greet", "", { timeout })).string(), "hello");
});
