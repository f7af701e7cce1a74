// An application that sends jobs to a BullMQ worker of its own.

import { Queue, Worker } from "bullmq";
import { Cluster } from "ioredis";

import { log, repeat, report } from "./application.js";

const NAME = "bullmq";
const { MODE, HOST, USERNAME, PASSWORD, SENTINEL_HOST, SENTINEL_GROUP } = process.env;
const PORT = Number(process.env.PORT);

// For a queue or a worker.
function options() {
  // manual: begin
  const credentials = { username: USERNAME, password: PASSWORD };
  switch (MODE) {
    case "Service":
      return { connection: { host: HOST, port: PORT, ...credentials } };
    case "Sentinel": {
      const sentinels = [{ host: SENTINEL_HOST, port: 26379 }];
      return { connection: { sentinels, name: SENTINEL_GROUP, ...credentials } };
    }
    case "Cluster": {
      const connection = new Cluster([{ host: HOST, port: PORT }], { redisOptions: credentials });
      return { connection, prefix: "{bull}" };
    }
  }
  // manual: end
  throw new Error(`${NAME} has no mode ${MODE}`);
}

const worker = new Worker(NAME, async () => console.log("message"), { ...options(), autorun: false });
worker.on("error", log);
worker
  .run()
  .then(() => report("the worker has ended"), report)
  .finally(() => process.exit(1));

const queue = new Queue(NAME, options()).on("error", log);
await repeat(() => queue.add("announce", {}));
