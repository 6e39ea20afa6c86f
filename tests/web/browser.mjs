// A page in the Chromium that is on PATH, or with WEB_BROWSER=firefox in Firefox.

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { connect, createServer } from "node:net";

import puppeteer from "puppeteer-core";

import { until } from "./cluster.mjs";

/** @param {(socket: import("node:net").Socket) => void} serve */
async function listen(serve) {
  const server = createServer((socket) => serve(socket.on("error", () => {}).unref()));
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return /** @type {import("node:net").AddressInfo} */ (server.address()).port;
}

/** The link as it is through a tunnel, if WEB_FORWARD is set: with another port, and the name localhost.
 * @param {string} link */
export async function reachable(link) {
  if (!process.env.WEB_FORWARD) return link;
  const url = new URL(link);
  const [host, port] = [url.hostname, Number(url.port)];
  const forward = (/** @type {import("node:net").Socket} */ near) =>
    near
      .pipe(
        connect(port, host)
          .on("error", () => near.destroy())
          .unref(),
      )
      .pipe(near);
  url.host = `localhost:${await listen(forward)}`;
  return url.href;
}

/** What a browser asks of its maker goes to a proxy that hangs up, so nothing leaves loopback. */
async function launch() {
  const proxy_port = await listen((socket) => socket.destroy());
  const onPath = (/** @type {string} */ names) =>
    execFileSync("sh", ["-c", `for name in ${names}; do command -v $name && break; done`], {
      encoding: "utf8",
    }).trim();
  if (process.env.WEB_BROWSER !== "firefox") {
    const args = [
      "--no-sandbox",
      "--disable-gpu",
      "--disable-quic",
      `--proxy-server=127.0.0.1:${proxy_port}`,
    ];
    return puppeteer.launch({ executablePath: onPath("chromium chromium-browser"), args });
  }
  const extraPrefsFirefox = {
    "network.proxy.type": 1,
    "network.proxy.http": "127.0.0.1",
    "network.proxy.http_port": proxy_port,
    "network.proxy.ssl": "127.0.0.1",
    "network.proxy.ssl_port": proxy_port,
    "network.proxy.failover_direct": false,
    "network.proxy.allow_bypass": false,
    "network.dns.forceResolve": "127.0.0.1",
    "network.trr.mode": 5,
  };
  return puppeteer.launch({
    browser: "firefox",
    executablePath: onPath("firefox-esr firefox"),
    extraPrefsFirefox,
  });
}

export const browser = await launch();
export const page = await browser.newPage();
await page.setViewport({ width: 1280, height: 800 });
page.setDefaultTimeout(60_000);

/** @type {string[]} The page's errors, and what its content security policy has blocked. */
export const problems = [];
page.on("pageerror", (error) => problems.push(String(error)));
page.on("console", (message) => {
  const is_status = message.text().startsWith("Failed to load resource");
  if (["error", "warn"].includes(message.type()) && !is_status) problems.push(message.text());
});

/** The text of each such element.
 * @param {string} selector */
export function texts(selector) {
  return page.$$eval(selector, (elements) => elements.map((element) => element.textContent ?? ""));
}

/** Waits until such an element holds the text, and returns its position among them.
 * @param {string} selector
 * @param {string | RegExp} wanted */
export async function see(selector, wanted) {
  /** @type {string[]} */
  let found = [];
  const position = () =>
    found.findIndex((text) => (wanted instanceof RegExp ? wanted.test(text) : text.includes(wanted)));
  await until(
    `${selector} with ${wanted}`,
    async () => (found = await texts(selector)) && position() >= 0,
  ).catch((error) => {
    throw new Error(`${error.message}, and saw ${JSON.stringify(found.slice(0, 30))}`);
  });
  return position();
}

/** Focuses such an element and presses Enter.
 * @param {string} selector
 * @param {string | RegExp} wanted */
export async function press(selector, wanted) {
  const position = await see(selector, wanted);
  await page.$$eval(selector, (elements, at) => /** @type {HTMLElement} */ (elements[at]).focus(), position);
  await page.keyboard.press("Enter");
}

/** Replaces the text of a search box, key by key.
 * @param {string} label
 * @param {string} text */
export async function type(label, text) {
  const box = await page.waitForSelector(`input[aria-label="${label}"]`);
  await box?.evaluate((input) => (input.focus(), input.select()));
  await page.keyboard.press("Backspace");
  await page.keyboard.type(text);
}

/** Has the page refresh, and waits until it has drawn that. */
export async function refreshed() {
  const since_s = await page.evaluate(() => (refreshNow(), Date.now() / 1000));
  await until("a refresh", () => page.evaluate((time_s) => Number(shown_at_s) > time_s, since_s));
}

/** How many pixels of the first timeline have a colour of the theme.
 * @param {string} tone */
export function pixelsOf(tone) {
  return page.evaluate((name) => {
    const canvas = /** @type {HTMLCanvasElement | null} */ (document.querySelector(".stage canvas"));
    const pen = canvas && new OffscreenCanvas(canvas.width + 1, canvas.height).getContext("2d");
    if (!pen) return 0;
    pen.drawImage(canvas, 1, 0);
    pen.fillStyle = colour(name);
    pen.fillRect(0, 0, 1, 1);
    const pixels = new Uint32Array(pen.getImageData(0, 0, canvas.width + 1, canvas.height).data.buffer);
    return pixels.filter((pixel) => pixel === pixels[0]).length - 1;
  }, tone);
}

/** Each line of a plot, by its label.
 * @param {string} selector
 * @returns {Promise<Record<string, any[] | undefined>>} */
export function plotted(selector) {
  return page.evaluate((wanted) => {
    const canvas = /** @type {HTMLCanvasElement | null} */ (document.querySelector(wanted));
    const lines = (canvas && Chart.getChart(canvas)?.data.datasets) ?? [];
    return Object.fromEntries(lines.map(({ label, data }) => [label, JSON.parse(JSON.stringify(data))]));
  }, selector);
}

/** Saves the page in both themes, for a person to look at, if WEB_SCREENSHOTS names a folder. Only Chromium can.
 * @param {string} name */
export async function screenshot(name) {
  for (const value of process.env.WEB_SCREENSHOTS ? ["dark", "light"] : []) {
    await page.emulateMediaFeatures([{ name: "prefers-color-scheme", value }]);
    await page.evaluate(
      () => new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve))),
    );
    await until("the page to be drawn", () => page.evaluate(() => shown_at_s));
    await page.screenshot({ path: `${process.env.WEB_SCREENSHOTS}/${name}-${value}.png`, fullPage: true });
  }
}
