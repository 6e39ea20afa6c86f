// Drives the `formic` that is on PATH.

import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";

/** Markup, quotes and a terminal escape. */
export const NASTY = `</script><img src=x onerror="document.title='owned'">&amp;\\"\x1b[31m`;

/** Returns the first truthy value of `look`. Throws, naming `what`, if there never is one.
 * @template Value
 * @param {string} what
 * @param {() => Value | Promise<Value>} look
 * @returns {Promise<Exclude<Awaited<Value>, false | null | undefined>>} */
export async function until(what, look) {
  for (
    const end = Date.now() + Number(process.env.WEB_PATIENCE_MS ?? 60_000);
    Date.now() < end;
    await setTimeout(50)
  ) {
    const value = await look();
    if (value) return /** @type {any} */ (value);
  }
  throw new Error(`gave up waiting for ${what}`);
}

/** A real cluster in a folder of its own. */
export class Cluster {
  folder = mkdtempSync(join(tmpdir(), "formic-web-"));
  env = { ...process.env, XDG_STATE_HOME: this.folder, FORMIC_CLUSTER: "" };

  /** @param {string} program
   * @param {string[]} words */
  #run(program, words) {
    return execFileSync(program, words, { cwd: this.folder, env: this.env, encoding: "utf8", stdio: "pipe" });
  }

  /** @param {string[]} words */
  formic(...words) {
    return this.#run("formic", words);
  }

  /** @param {string} script */
  shell(script) {
    return this.#run("sh", ["-ec", script]);
  }

  /** Kills the JobTracker, and returns the cluster's status once another answers. */
  async restartJobTracker() {
    const status = () => JSON.parse(this.formic("cluster", "status", "--json"));
    const { pid } = status().jobtracker;
    this.formic("fault", "kill", "jobtracker");
    return until("a new JobTracker", () => {
      const now = status();
      return now.jobtracker.pid !== pid && now;
    });
  }

  /** @param {string} name
   * @param {string} text */
  write(name, text) {
    writeFileSync(join(this.folder, name), text);
  }

  /** Returns its status.
   * @param {string} config */
  up(config) {
    this.write("cluster.toml", config);
    return JSON.parse(this.formic("cluster", "up", "--config", "cluster.toml", "--json"));
  }

  /** Submits a shell script, and returns the job's id. Its name ends in a byte that is not UTF-8.
   * @param {string} name
   * @param {string} script
   * @param {string[]} flags */
  submit(name, script, ...flags) {
    const command = `name=$1$(printf '\\377'); shift; exec formic submit --name "$name" "$@"`;
    return Number(this.#run("sh", ["-c", command, "sh", name, ...flags, "--", "sh", "-c", script]));
  }

  remove() {
    this.formic("cluster", "down");
    rmSync(this.folder, { recursive: true });
  }
}

/** A script that runs until the file is there.
 * @param {string} file */
export function awaiting(file) {
  return `until [ -e ${file} ]; do sleep 0.1; done`;
}
