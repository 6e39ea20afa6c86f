// The pages in a headless browser, on a real cluster. Each test goes on from the one before.

import assert from "node:assert/strict";
import { after, afterEach, test } from "node:test";

import {
  browser,
  page,
  pixelsOf,
  plotted,
  press,
  problems,
  reachable,
  refreshed,
  screenshot,
  see,
  texts,
  type,
} from "./browser.mjs";
import { awaiting, Cluster, NASTY, until } from "./cluster.mjs";

const SHOWN_NASTY = NASTY.replace("\x1b", "\\x1b");
const ATTEMPT_ROWS = '[aria-label="Attempts"] tbody tr';
const CONFIG = `[[workers]]\ncount = 2\nslots = 2\nprice = 100\n[queues.batch]\nweight = 3\n`;

const cluster = new Cluster();
process.on("exit", () => cluster.remove());
let home = await reachable(cluster.up(CONFIG).dashboard_url);
after(() => browser.close());
afterEach(async () => {
  assert.deepEqual(problems.splice(0), []);
  assert.deepEqual(await texts("img"), []);
});

/** @param {string} path */
async function open(path) {
  await page.evaluate((hash) => (location.hash = hash), `#/${path}`);
}

/** @param {string} config */
async function restart(config) {
  cluster.formic("cluster", "down");
  home = await reachable(cluster.up(config).dashboard_url);
  await page.goto("about:blank");
  await page.goto(home);
}

/** @param {number | string} job */
async function openReport(job) {
  cluster.formic("job", String(job), "--report", `job-${job}.html`);
  await page.goto(`file://${cluster.folder}/job-${job}.html`);
  await see("nav", /Report, taken .*20\d\d/);
}

/** @param {string} selector
 * @param {number} count */
function countOf(selector, count) {
  return until(`${count} of ${selector}`, async () => (await texts(selector)).length === count);
}

test("a job is followed from its submission, through the death of a worker, to its end", async () => {
  await page.goto(home);
  await see(".empty", "No jobs yet");
  await screenshot("jobs-empty");
  cluster.submit("survey", awaiting("go"), "--array", "1-6");
  await see("tbody tr", /survey.*running.*0 \/ 6.*\d\d:\d\d:\d\d/);
  await press("nav a", "Queues");
  await see("tbody tr", /default.*100%100%/);
  await screenshot("queues");

  await press("nav a", "Workers");
  const plot = '.worker[aria-label="worker-1"] canvas';
  const before = await until("a sample", async () => (await plotted(plot)).trust?.at(-1));
  cluster.formic("fault", "kill", "worker-1");
  await until("its outage to be marked", async () => (await plotted(plot)).outage?.length === 1);
  await until("its trust to fall", async () => (await plotted(plot)).trust?.at(-1).y < before.y - 0.01);
  await see(".worker:first-child", "worker-1");

  await press("nav a", "Jobs");
  await press("a", "survey");
  await see(".note", /Waiting command tasks/);
  await see(ATTEMPT_ROWS, /lostworker-1/);
  await until("running attempts in the timeline", () => pixelsOf("bar-running"));
  await screenshot("job-running");
});

test("a click opens a job though the list changes under it, and a narrow table stays scrolled", async () => {
  await press("nav a", "Jobs");
  await see("h1", "Jobs");
  await page.setViewport({ width: 500, height: 800 });
  await page.$eval(".scroll", (box) => (box.scrollLeft = 60));
  await refreshed();
  assert.equal(await page.$eval(".scroll", (box) => box.scrollLeft), 60);
  await page.setViewport({ width: 1280, height: 800 });

  await page.hover("a.name");
  await page.mouse.down();
  cluster.submit("newcomer", "true");
  await Promise.all([
    page.waitForResponse((response) => response.url().includes("pages/jobs")),
    page.evaluate(() => refreshNow()),
  ]);
  await page.mouse.up();
  await see("h1", "Job 1: survey");
});

test("selected text stays selected while the list goes on, and its row moves", async () => {
  await press("nav a", "Jobs");
  await see("tbody tr:first-child", "survey");
  await page.$eval("a.name", (name) => getSelection()?.selectAllChildren(name));
  cluster.write("go", "");
  await see("tbody tr:last-child", /survey.*succeeded.*6 \/ 6/);
  assert.equal(await page.evaluate(() => String(getSelection())), "survey\ufffd");

  await press("a", "survey");
  await see(ATTEMPT_ROWS, /recoverysucceeded/);
  await until("the timeline to be drawn", () => pixelsOf("mark-lost"));
  assert.equal(await pixelsOf("bar-running"), 0);
  await press(`${ATTEMPT_ROWS} a`, "task");
  await see(".attempt h2", "run because attempt 1 on worker-1 was lost");
});

test("a running task's log follows its end, until it is scrolled up", async () => {
  const id = cluster.submit(
    "talker",
    `seq 200; ${awaiting("more")}; seq 201 400; ${awaiting("last")}; seq 401 600`,
  );
  await open(`jobs/${id}/command/0`);
  await see("[role=log]", "200");
  const gapToEnd = () =>
    page.$eval("[role=log]", (log) => log.scrollHeight - log.scrollTop - log.clientHeight);
  cluster.write("more", "");
  await see("[role=log]", "400");
  assert.ok((await gapToEnd()) < 4);
  await page.$eval("[role=log]", (log) => (log.scrollTop = 100));
  cluster.write("last", "");
  await see("[role=log]", "600");
  assert.equal(await page.$eval("[role=log]", (log) => log.scrollTop), 100);
  await screenshot("task");
});

test("a task that writes to a file names it, and a late, dear job says so", async () => {
  const terms = ["--deadline", "1ms", "--budget", "0.001", "--priority", "7", "--queue", "batch"];
  const id = cluster.submit("dear", "echo hello", "--array", "4-5", "--stdout", "out/{index}.txt", ...terms);
  await open(`jobs/${id}/command/5`);
  await see(".attempt", `Sent to the file ${cluster.folder}/out/5.txt`);
  assert.ok(!(await texts(".attempt"))[0].includes("printed nothing"));

  cluster.write("text", "ant bee ant\n");
  cluster.formic("run", "wordcount", "text", "-o", "counts", ...terms);
  await open("jobs/last");
  await see("h1", /wordcountsucceededmissed its deadlineover budget/);
  await see(".facts", /Deadline1 ms, 1 task late.*of a budget of 0.001Priority7/);
  await see("header", `Output ${cluster.folder}/counts`);
  await see('[aria-label="Steps"] tbody tr', /^mapdonecritical path1 \/ 1.* ms12 B/);
  await screenshot("job-late");
});

test("the jobs are searched, filtered and paged, and Back finds the same place", async () => {
  cluster.shell("for n in $(seq 55); do formic submit --name many-$n -- true; done; formic wait last");
  await press("nav a", "Jobs");
  await page.waitForSelector('select[aria-label="Queue"]');
  await page.select('select[aria-label="Queue"]', "batch");
  await countOf("tbody tr", 2);
  await see("tbody tr", /dear.*missed its deadline/);
  await page.select('select[aria-label="Queue"]', "");
  await page.select('select[aria-label="State"]', "succeeded");
  await type("Name or ID", "MANY");
  await see(".pager", "of 55");
  await screenshot("jobs");
  await press("button", "Next");
  await countOf("tbody tr", 5);
  await press("a", "many-2");
  await see("h1", "many-2");
  await page.evaluate(() => history.back());
  await see(".pager", "51–55 of 55");
  assert.equal(await page.$eval("input", (input) => input.value), "MANY");
});

test("the cost and the workers' history outlive the JobTracker", async () => {
  await open("jobs");
  await see("tbody tr", "many-55");
  const cost = async () => (await texts(".facts dd")).at(-1);
  const before = await cost();
  assert.ok(Number(before) > 100);
  await cluster.restartJobTracker();
  await refreshed();
  assert.equal(await cost(), before);
  await press("nav a", "Workers");
  await until(
    "the outage of before",
    async () => (await plotted('[aria-label="worker-1"] canvas')).outage?.length === 1,
  );
});

test("a paused JobTracker brings a notice, wherever the page is scrolled", async () => {
  await open("jobs");
  await see("tbody tr", "many-55");
  await page.evaluate(() => scrollTo(0, 900));
  cluster.formic("fault", "pause", "jobtracker");
  try {
    await see("[role=alert]", /does not answer. These figures are from \d\d:\d\d:\d\d/);
    const top = await page.$eval("[role=alert] p", (note) => note.getBoundingClientRect().top);
    assert.ok(top >= 48 && top < 100 && (await page.evaluate(() => scrollY)) === 900);
  } finally {
    cluster.formic("fault", "resume", "jobtracker");
  }
  await countOf("[role=alert] p", 0);
});

/** On the page of the job of 2,000 tasks, live or in its report. */
async function findFailures() {
  await see(".facts", "Tasks3 failed");
  assert.deepEqual((await texts(".failure a")).sort(), ["task 137", "task 1999", "task 700"]);
  await see(".failure", /task 700.*ValueError: row 700 is bad/s);
  await page.select('select[aria-label="State"]', "failed-tasks");
  await countOf(ATTEMPT_ROWS, 3);
  await see(ATTEMPT_ROWS, /task 137.*failed for good.*ValueError: row 137 is bad/s);
  await page.select('select[aria-label="State"]', "");
  for (const [words, count, each] of /** @type {const} */ ([
    ["task 137", 6, /^task 137\d /],
    ["Row 700 is", 0, /^task 700\d /],
    ["worker-1", 25, /worker-1/],
  ])) {
    await type("Task, input, worker or error", words);
    await until(`the matches of ${words}`, async () => {
      const rows = await texts(ATTEMPT_ROWS);
      return rows.length > 0 && rows.length === (count || rows.length) && rows.every((row) => each.test(row));
    });
  }
  await press("button", "Next");
  await see(".pager", "26–50");
  const [first] = await texts(ATTEMPT_ROWS);
  const scrolled = await until("the scrolling to be noted", () =>
    page.evaluate(() => history.state?.scroll_y === scrollY && scrollY),
  );
  await page.$eval(`${ATTEMPT_ROWS} a`, (link) => link.click());
  await see(".attempt", "Attempt 1");
  await page.evaluate(() => history.back());
  await see(".pager", "26–50");
  assert.equal((await texts(ATTEMPT_ROWS))[0], first);
  assert.equal(await page.evaluate(() => scrollY), scrolled);
}

test("3 of 2,000 tasks fail for good beside a flaky worker, and are found with their causes", async () => {
  const flaky = `[[workers]]\nname = "flaky"\nfaults = { task_failure = 0.5 }\n[queues.default]\npolicy = "fifo"\n[queues.batch]\nweight = 3\n`;
  await restart(`[[workers]]\ncount = 2\n${flaky}`);
  const fail = 'seq 20 >&2; echo "ValueError: row $FORMIC_TASK_INDEX is bad" >&2; exit 1';
  const id = cluster.submit(
    "rows",
    `case $FORMIC_TASK_INDEX in 137|700|1999) ${fail};; esac`,
    "--array",
    "1-2000",
    "--max-attempts",
    "6",
  );
  await open(`jobs/${id}`);
  await see("h1", /rows.failed/);
  const { attempts } = JSON.parse(cluster.formic("job", String(id), "--json"));
  assert.ok(attempts.failed > 18);
  await see(".facts", `1,997 succeeded, ${attempts.failed} failed`);
  await screenshot("job-failed");
  await findFailures();

  for (const [path, message] of [
    [`${id}/command/5000`, `Job ${id} has no task 5000. Its 2,000 tasks are numbered from 1 to 2000.`],
    [`${id}/command/abc`, "“abc” is not a task's number."],
    [`${id}/nope/1`, "has no step named “nope”"],
    ["999", "There is no job 999"],
    ["abc", "'abc' is not a job's number"],
  ]) {
    await open(`jobs/${path}`);
    await see(".empty", message);
  }
  await screenshot("not-found");
  await open("workers");
  await see(".worker:first-child", /flaky-0.*poor trust/);
  await screenshot("workers");
  await openReport(id);
  await findFailures();
});

test("a line that failed is named and found, and a queue that cannot run has no share", async () => {
  cluster.write("lines", "alpha\ngamma\n");
  cluster.formic("submit", "--each-line", "lines", "--max-attempts", "6", "--", "test", "{}", "=", "alpha");
  await page.goto(`${home}#/jobs/last?find=GAMMA&state=failed-tasks`);
  await see(".failure code", "gamma");
  await see(ATTEMPT_ROWS, /gamma.*failed for good/);

  const first = String(cluster.submit("first", awaiting("never")));
  cluster.submit("second", "true", "--after", first, "--queue", "batch");
  await open("queues");
  await see("tbody tr", /^default.*1100%/);
  await see("tbody tr", /^batch.*30%0%1/);
  cluster.formic("kill", first);
});

test("a link with no token gets a page that says what to do", async () => {
  await page.goto(home.replace(/\?.*/, ""));
  await see(".empty", /This link does not open.*formic cluster status/);
  await screenshot("no-token");
});

/** From a job's page, by keyboard alone. */
async function openFailedLog() {
  await see("h1", `${SHOWN_NASTY}\ufffdfailed`);
  await page.focus(".stage canvas");
  await page.keyboard.press("ArrowRight");
  await see(".caption", /attempt 1 on .*failed/);
  await page.keyboard.press("Enter");
  await see(".attempt", /Attempt 1failed.*Why this worker.+stderr/s);
  assert.deepEqual(await texts('[aria-label="stderr"]'), [`${SHOWN_NASTY}\ufffd`]);
}

test("what users wrote stays text, in a page and in a report", async () => {
  const hosts = ["wrong", "left", "right"].map(
    (name) =>
      `[[workers]]\nname = "${name}"\nhost = "${name}"\nfaults = { wrong_result = ${Number(name === "wrong")} }\n`,
  );
  await restart(`[queues.default]\npolicy = "fifo"\n${hosts.join("")}`);
  cluster.write("said", NASTY);
  const id = cluster.submit(NASTY, "cat said >&2; printf '\\377' >&2; exit 3", "--max-attempts", "1");
  await press("a", SHOWN_NASTY);
  await openFailedLog();
  await openReport(id);
  await openFailedLog();

  cluster.write("records", `good\n${NASTY}\nfine\n`);
  const mapper = "awk '/script/ { print > \"/dev/stderr\"; exit 1 } { print }'";
  cluster.formic("run", "--mapper", mapper, "records", "-o", "kept", "--skip-bad", "1", "--verify", "off");
  await page.goto(`${home}#/jobs/last`);
  await see(".note", "Left out 1 bad record");
  await open("jobs/last/map/0");
  await see(".attempt", "<img src=x");
});

test("rechecks, wrong results and a caught host are shown", async () => {
  cluster.write("words", "ant bee wasp\n".repeat(300));
  cluster.formic("run", "wordcount", "words", "-o", "checked", "--split-size", "100");
  await open("jobs/last");
  await see(".facts", /Rechecks\d+ in .*Wrong results\d/);
  for (const mark of ["mark-recheck", "mark-wrong"]) await until(mark, () => pixelsOf(mark));
  await screenshot("job-rechecks");
  await press(`${ATTEMPT_ROWS} a`, "map");
  await see(".attempt h2", /run because attempt \d on \w+-0 gave/);
  await open("workers");
  await see(".worker:first-child", /wrong-0.*caught.*rechecked, \d+ wrong/);
  await until("its wrong result on the chart", async () => (await plotted(".worker canvas"))["wrong result"]);
});

test("checkpoints are marked", async () => {
  const script = `cd $FORMIC_CHECKPOINT_DIR; trap 'echo >new; mv new n' USR1; ${awaiting(`${cluster.folder}/saved`)}`;
  const id = cluster.submit("saver", script, "--checkpoint-signal", "USR1", "--checkpoint-every", "0.2s");
  await open(`jobs/${id}`);
  await until("a checkpoint in the timeline", () => pixelsOf("mark-checkpoint"));
  cluster.formic("kill", String(id));
  await see(".facts", /Checkpoints\d+ in/);
  await open(`jobs/${id}/command/0`);
  await see(".attempt .facts", /Checkpoints\d+, the last after/);
});

test("a flow's graph marks its critical path, and a loop is folded", async () => {
  const step = (/** @type {string} */ name, /** @type {string} */ command, after = "") =>
    `[[steps]]\nname = "${name}"\ncommand = "${command}"\nafter = [${after}]\n`;
  const steps = [
    step("fetch", "true"),
    step("quick", "true", '"fetch"'),
    step("slow", awaiting("flow"), '"fetch"'),
  ];
  const order =
    '[[steps]]\nname = "order"\njob = "sort"\ninput = ["words"]\noutput = "ordered"\nreducers = 2\n';
  cluster.write("flow.toml", steps.join("") + step("merge", "true", '"quick", "slow"') + order);
  cluster.formic("flow", "flow.toml", "--detach", "--verify", "off");
  await open("jobs/last");
  await see(".node.done", "quick");
  await see(".node.waiting", "merge");
  await see(".node.done", /^order.* m?s3.8 KiB → 3.8 KiB$/);
  cluster.write("flow", "");
  await see(".node.done", "merge");
  assert.deepEqual(await texts(".node.critical .label"), ["fetch", "slow", "merge"]);
  await screenshot("job-flow");

  cluster.write("links", "a b\nb c\nc a\nc b\n");
  const program = cluster.shell('dirname "$(command -v formic)"').trim() + "/../examples/pagerank";
  cluster.formic("run", program, "links", "-o", "ranks", "-D", "iterations=5", "--verify", "off");
  await refreshed();
  await see(".node", /Update.*5 rounds/);
  assert.equal((await texts(".edge.loop")).length, 1);
  await screenshot("job-loop");
});

test("a simulation's report rounds as the terminal does, and marks the best policy", async () => {
  const workers =
    '[[workers]]\ncount = 4\n[[workers]]\nname = "flaky"\ncount = 4\nfaults = { task_failure = 0.5 }\n';
  cluster.write("small.toml", `${workers}[[jobs]]\ntasks = 20\nspread = 0.5\n`);
  const flags = ["--seeds", "3", "--sweep", "jobs.0.tasks=10,50", "--report", "small.html"];
  const printed = cluster
    .formic("simulate", "small.toml", ...flags)
    .split("\n")
    .slice(1, 5);
  const results = JSON.parse(cluster.formic("simulate", "small.toml", ...flags, "--json"));
  await page.goto(`file://${cluster.folder}/small.html`);
  await see("nav", "Report, taken");
  const rows = await texts("tbody tr");
  assert.deepEqual(
    rows.map((row) => row.replace("best", "")),
    printed.map((line) => line.replace(/ {2,}/g, "")),
  );
  const cost = (/** @type {Result} */ result) =>
    Number(result.failed_jobs) * 1e9 + Number(result.mean_response_s);
  assert.deepEqual(
    rows.map((row) => row.includes("best")),
    rows.map((_, row) => cost(results[row]) < cost(results[row ^ 1])),
  );
  const lines = await plotted('[aria-label="Makespan (s) by policy"]');
  assert.deepEqual(lines["trust-acosa"], [results[1].makespan_s, results[3].makespan_s]);
  await screenshot("study");

  const samples = [0.0025, 0.9994, 0.9995, 1.25, 2, 59.96, 3599.5, 90000];
  const rounded = await page.evaluate(
    (all) => [...all.map(formatSeconds), formatBytes(1280), formatBytes(2048)],
    samples,
  );
  assert.deepEqual(rounded, [
    "2 ms",
    "999 ms",
    "1.0 s",
    "1.2 s",
    "2.0 s",
    "1m 00s",
    "1h 00m",
    "1d 01h",
    "1.2 KiB",
    "2 KiB",
  ]);
});

test("backups and migrations are marked, and the pointer zooms and chooses", async () => {
  cluster.write(
    "marks.toml",
    `[[workers]]\nname = "hung"\nfaults = { hang = 1.0 }\n[[workers]]\ncount = 3\n
     [[jobs]]\ntasks = 4\nidempotent = true\n
     [[jobs]]\nat = "10s"\nduration = "10s"\nstate = { size = "1MiB" }\n
     [[requests]]\nat = "15s"\naction = "migrate"\njob = 2\ntask = 0\nworker = "worker-2"\n`,
  );
  cluster.formic("simulate", "marks.toml", "--policy", "fifo", "--report", "marks.html");
  await page.goto(`file://${cluster.folder}/marks.html`);
  for (const mark of ["mark-backup", "mark-migration"]) await until(mark, () => pixelsOf(mark));

  const { x, y } = await page.$eval(
    ".stage canvas",
    (canvas) => (canvas.scrollIntoView(), canvas.getBoundingClientRect().toJSON()),
  );
  await page.mouse.move(Math.round(x + 130), Math.round(y + 15));
  await see(".caption", /on hung-0.*killed/);
  const before = await pixelsOf("bar-killed");
  await page.mouse.down();
  await page.mouse.move(Math.round(x + 170), Math.round(y + 15));
  await page.mouse.up();
  assert.equal(await pixelsOf("mark-migration"), 0);
  await press("button", "Show all");
  assert.equal(await pixelsOf("bar-killed"), before);
});

test("a plot of only some workers says so", async () => {
  await restart('[queues.default]\npolicy = "fifo"\n[[workers]]\ncount = 9\n');
  cluster.formic("submit", "--array", "1-9", "--", "sh", "-c", awaiting("never"));
  await open("jobs/last");
  await see(".card", "Only the 8 least trusted of 9 workers are shown.");
});
