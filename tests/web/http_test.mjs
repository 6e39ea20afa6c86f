// The API, the metrics and the guards of a real cluster's server.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { test } from "node:test";

import { awaiting, Cluster, NASTY, until } from "./cluster.mjs";

const cluster = new Cluster();
process.on("exit", () => cluster.remove());
const WORKERS = "[[workers]]\ncount = 3\n";
const status = cluster.up(WORKERS);
const home = new URL(status.dashboard_url);
const token = home.searchParams.get("token") ?? "";

/** @param {string} path */
function get(path) {
  return fetch(new URL(path, home), { headers: { Authorization: `Bearer ${token}` } });
}

/** @param {string} path */
async function api(path) {
  const response = await get(`/api/v1/${path}`);
  assert.equal(response.status, 200, path);
  return response.json();
}

/** @param {string} path
 * @param {number} limit */
async function allOf(path, limit) {
  const items = [];
  for (let after = ""; ;) {
    const page = await api(`${path}?limit=${limit}${after}`);
    assert.ok(page.items.length > 0 && page.items.length <= limit);
    items.push(...page.items);
    if (page.next === null) return items;
    after = `&after=${page.next}`;
  }
}

/** Sends the bytes as they are, and returns the answer's status once the server has hung up; NaN if none.
 * @param {string} bytes
 * @returns {Promise<number>} */
function statusOf(bytes) {
  return new Promise((resolve) => {
    let answer = "";
    const socket = connect(Number(home.port), home.hostname, () => socket.write(bytes));
    socket.on("data", (data) => (answer += data)).on("error", () => {});
    socket.on("close", () => resolve(Number(answer.split(" ")[1])));
  });
}

/** Holds a port of loopback. */
async function occupy() {
  const server = createServer().listen(0, "127.0.0.1").unref();
  await once(server, "listening");
  return { server, port: /** @type {import("node:net").AddressInfo} */ (server.address()).port };
}

test("lists come in pages, and agree with the command line", async () => {
  const script = "echo out; [ $FORMIC_TASK_INDEX != 4 ] || seq 50000 >&2";
  cluster.formic("submit", "--array", "1-25", "--wait", "--", "sh", "-c", script);
  cluster.formic("submit", "--wait", "--", "true");
  const { history, ...job } = JSON.parse(cluster.formic("job", "1", "--attempts", "--json"));
  assert.deepEqual(await api("jobs/1"), job);
  assert.equal(history.length, 25);
  for (const limit of [5, 7, 25]) assert.deepEqual(await allOf("jobs/1/attempts", limit), history);
  assert.deepEqual(await allOf("jobs", 1), [await api("jobs/last"), job]);
  assert.deepEqual(
    (await allOf("workers", 2)).map(({ name }) => name),
    ["worker-0", "worker-1", "worker-2"],
  );
  assert.deepEqual(await allOf("queues", 1), JSON.parse(cluster.formic("queues", "--json")));

  const talker = history.find((/** @type {Attempt} */ { task }) => task === 4);
  const { attempt, log } = await api(`jobs/1/attempts/${talker.id}`);
  assert.deepEqual(attempt, talker);
  assert.deepEqual(
    [log.stdout, log.cut, log.stderr.length, log.stderr_bytes],
    ["out\n", true, 262144, 288894],
  );
  assert.ok(log.stderr.endsWith("\n49999\n50000\n"));
});

test("a wrong request gets a status and a reason", async () => {
  /** @type {[string, number, RegExp][]} */
  const cases = [
    ["jobs/99", 404, /no job 99/],
    ["jobs/0", 404, /there is no/],
    ["jobs/1/attempts/0", 404, /no attempt 0/],
    ["jobs/2/attempts/1", 404, /no attempt 1/],
    ["workers/nobody/history", 404, /there is no/],
    ["", 404, /start from/],
    ["jobs?limit=0", 400, /limit must be a whole number from 1 to 10000/],
    ["jobs?after=-1", 400, /after must be/],
  ];
  for (const [path, code, reason] of cases) {
    const response = await get(`/api/v1/${path}`);
    assert.equal(response.status, code, path);
    assert.match((await response.json()).error, reason);
  }
});

test("only a GET with the token and a loopback Host is answered", async () => {
  /** @type {(line: string, host?: string, more?: string) => Promise<number>} */
  const ask = (line, host = home.host, more = "") =>
    statusOf(`${line} HTTP/1.1\r\nHost: ${host}\r\n${more}\r\n`);
  for (const path of ["/", "/metrics", "/api/v1/jobs"]) {
    assert.equal(await ask(`GET ${path}?token=${token}`), 200);
    assert.equal(await ask(`GET ${path}?token=${token}`, "localhost:1234"), 200);
    for (const wrong of ["", "?token=", `?token=${"0".repeat(32)}`])
      assert.equal(await ask(`GET ${path}${wrong}`), 401);
    for (const host of ["", "example.invalid", "localhost.example.invalid", `127.0.0.1:1@example.invalid`]) {
      assert.equal(await ask(`GET ${path}?token=${token}`, host), 403);
    }
    assert.equal(await ask(`DELETE ${path}?token=${token}`), 405);
  }
  assert.equal(await ask("GET /", home.host, `Padding: ${"x".repeat(8200)}\r\n`), 431);
  assert.equal(await ask("POST /", home.host, "Content-Length: 1000000000\r\n"), 413);
  assert.equal(await statusOf("\x00\x01 nonsense\r\n\r\n"), 400);
});

/** More stalled requests than the server holds at once. They end while the next test runs. */
let stalled = Promise.resolve([0]);

test("stalled requests hold up neither a job nor another request", async () => {
  let open = 100;
  stalled = Promise.all(
    Array.from({ length: open }, () => statusOf("GET / HTTP/1.1\r\nHo").finally(() => --open)),
  );
  await until("the server to be full", () => open < 100);
  cluster.formic("submit", "--wait", "--", "true");
  assert.equal((await api("jobs/last")).state, "succeeded");
});

test("promtool accepts the metrics, and Prometheus scrapes them", async () => {
  const id = cluster.submit(`${NASTY}\n`, awaiting("go"));
  await until("the job to run", async () => (await api(`jobs/${id}`)).state === "running");
  assert.equal((await api(`jobs/${id}`)).name, `${NASTY}\n\ufffd`);
  execFileSync("promtool", ["check", "metrics"], { input: await (await fetch(status.metrics_url)).text() });

  const scrape = {
    job_name: "formic",
    params: { token: [token] },
    static_configs: [{ targets: [home.host] }],
  };
  cluster.write(
    "prometheus.yml",
    JSON.stringify({ global: { scrape_interval: "500ms" }, scrape_configs: [scrape] }),
  );
  const { server, port } = await occupy();
  await once(server.close(), "close");
  const flags = [
    "--config.file=prometheus.yml",
    "--storage.tsdb.path=tsdb",
    `--web.listen-address=127.0.0.1:${port}`,
  ];
  const prometheus = spawn("prometheus", flags, { cwd: cluster.folder, stdio: "ignore" });
  /** @param {string} query */
  const first = (query) =>
    fetch(`http://127.0.0.1:${port}/api/v1/query?query=${encodeURIComponent(query)}`)
      .then(async (response) => (await response.json()).data.result[0])
      .catch(() => undefined);
  try {
    const { metric } = await until("a scrape", () => first("formic_job_progress_ratio"));
    assert.equal(metric.name, `${NASTY.replace("\x1b", "\\x1b")}\\x0a\\xff`);
    assert.equal((await first('formic_workers{state="up"}')).value[1], "3");
    assert.equal((await first('formic_attempts_total{state="succeeded"}')).value[1], "27");
  } finally {
    prometheus.kill("SIGKILL");
    await once(prometheus, "exit");
    cluster.write("go", "");
  }
});

test("stalled requests are cut off", async () => {
  assert.deepEqual(await stalled, Array(100).fill(NaN));
});

test("the link outlives the JobTracker", async () => {
  const restarted = await cluster.restartJobTracker();
  assert.equal(restarted.dashboard_url, status.dashboard_url);
  assert.equal((await api("jobs/1")).state, "succeeded");
});

test("the config chooses the port, another is used if that is taken, and it can all be turned off", async () => {
  /** @param {string} keys */
  function restart(keys) {
    cluster.formic("cluster", "down");
    return cluster.up(`[dashboard]\n${keys}\n${WORKERS}`);
  }
  const { server, port } = await occupy();
  const elsewhere = restart(`port = ${port}`).dashboard_url;
  assert.notEqual(new URL(elsewhere).port, String(port));
  assert.ok(!elsewhere.includes(token));
  assert.equal((await fetch(elsewhere)).status, 200);
  await once(server.close(), "close");
  const chosen = restart(`port = ${port}`).dashboard_url;
  assert.equal(new URL(chosen).port, String(port));
  const off = restart("enabled = false");
  assert.deepEqual([off.dashboard_url, off.metrics_url], [null, null]);
  await assert.rejects(fetch(chosen));
});
