// What the Node.js applications share.

import { setTimeout as sleep } from "node:timers/promises";

const PAUSE = 200;

const oneLine = (error) => String(error).replace(/\s+/g, " ");

export const report = (error) => console.log(`error ${oneLine(error)}`);

export const log = (error) => console.log(`log ${oneLine(error)}`);

export async function repeat(round) {
  for (;;) {
    await round().then(() => console.log("commands"), report);
    await sleep(PAUSE);
  }
}
