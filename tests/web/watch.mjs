// For the benchmark: opens each link of a job that comes on standard input, and leaves it open until the next.
// Prints after how many seconds the page answered a search, and after how many it had read every attempt.

import { createInterface } from "node:readline";

import { browser, page } from "./browser.mjs";

console.log("ready");
for await (const link of createInterface({ input: process.stdin })) {
  await page.goto("about:blank");
  const start_ms = performance.now();
  const elapsed = () => (performance.now() - start_ms) / 1000;
  await page.goto(link);
  await page.waitForSelector(".stage canvas");
  await page.select('select[aria-label="State"]', "killed");
  await page.waitForSelector('[aria-label="Attempts"] .empty');
  const usable_s = elapsed();
  await page.select('select[aria-label="State"]', "");
  await page.waitForFunction(() => !document.querySelector(".reading"), { polling: 50 });
  console.log(usable_s, elapsed());
}
await browser.close();
