// An application that uses ioredis.

import { Cluster, Redis } from "ioredis";

import { log, repeat, report } from "./application.js";

const NAME = "ioredis";
const { MODE, HOST, USERNAME, PASSWORD, SENTINEL_HOST, SENTINEL_GROUP } = process.env;
const PORT = Number(process.env.PORT);

function connect() {
  // manual: begin
  const credentials = { username: USERNAME, password: PASSWORD };
  switch (MODE) {
    case "Service":
      return new Redis({ host: HOST, port: PORT, ...credentials });
    case "Sentinel":
      return new Redis({
        sentinels: [{ host: SENTINEL_HOST, port: 26379 }],
        name: SENTINEL_GROUP,
        ...credentials,
      });
    case "Cluster":
      return new Cluster([{ host: HOST, port: PORT }], { redisOptions: credentials });
  }
  // manual: end
  throw new Error(`${NAME} has no mode ${MODE}`);
}

const subscriber = connect().on("error", log);
subscriber.on("message", () => console.log("message"));
subscriber.subscribe(NAME).catch(report);

const client = connect().on("error", log);
await repeat(async () => {
  const value = String(Date.now());
  for (let index = 0; index < 8; index++) {
    const key = `${NAME}:${index}`;
    await client.set(key, value);
    const found = await client.get(key);
    if (found !== value) throw new Error(`${key} is ${found}, and not ${value}`);
  }
  await client.publish(NAME, value);
});
