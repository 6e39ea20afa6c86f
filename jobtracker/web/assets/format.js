// Figures, rounded as the command line rounds them.

/** As printf's %.Nf, which unlike toFixed rounds an exact half to the even digit.
 * @param {number} value
 * @param {number} decimals */
function fixed(value, decimals) {
  const is_half = Math.abs(value * 2 ** (decimals + 1)) % 2 === 1;
  const scale = 10 ** decimals;
  return (is_half ? (2 * Math.round((value * scale) / 2)) / scale : value).toFixed(decimals);
}

/** @param {number} count */
function formatCount(count) {
  return count.toLocaleString("en");
}

/** Such as "1 task" or "2,000 tasks".
 * @param {number} count
 * @param {string} noun */
function counted(count, noun) {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} seconds */
function formatSeconds(seconds) {
  if (seconds < 0.9995) return `${fixed(seconds * 1000, 0)} ms`;
  if (seconds < 59.95) return `${fixed(seconds, 1)} s`;
  const whole = Math.round(seconds);
  /** @type {(count: number, size: number, large: string, small: string) => string} */
  const pair = (count, size, large, small) =>
    `${Math.floor(count / size)}${large} ${String(Math.floor(count % size)).padStart(2, "0")}${small}`;
  if (whole < 3600) return pair(whole, 60, "m", "s");
  return whole < 86400 ? pair(whole / 60, 60, "h", "m") : pair(whole / 3600, 24, "d", "h");
}

/** @param {number} bytes */
function formatBytes(bytes) {
  let [amount, unit] = [bytes, 0];
  for (; amount >= 1024; amount /= 1024) ++unit;
  return `${fixed(amount, Number.isInteger(amount) ? 0 : 1)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][unit]}`;
}

/** @param {number} share */
function formatShare(share) {
  return `${Math.round(share * 100)}%`;
}

/** In the reader's time zone.
 * @param {number} epoch_s */
function formatDate(epoch_s) {
  return new Date(epoch_s * 1000).toLocaleString([], {
    dateStyle: "medium",
    timeStyle: "medium",
    hourCycle: "h23",
  });
}

/** @param {number} epoch_s */
function formatClock(epoch_s, with_seconds = true) {
  const timeStyle = with_seconds ? "medium" : "short";
  return new Date(epoch_s * 1000).toLocaleTimeString([], { timeStyle, hourCycle: "h23" });
}

/** With the date only if that is not today's.
 * @param {number} epoch_s */
function formatMoment(epoch_s) {
  const is_today = new Date(epoch_s * 1000).toDateString() === new Date().toDateString();
  return is_today ? formatClock(epoch_s) : formatDate(epoch_s);
}

/** @param {{stage: string, task: number | string}} attempt */
function taskName({ stage, task }) {
  return `${stage === "command" ? "task" : stage} ${task}`;
}

/** @param {string} message */
function asSentence(message) {
  return `${message.replace(/^./, (first) => first.toUpperCase())}.`;
}

/** An error's first line and its last ones, which hold the cause.
 * @param {string} error */
function causeOf(error) {
  const [first, ...rest] = error.trimEnd().split("\n");
  return [first, ...(rest.length > 3 ? ["  …"] : []), ...rest.slice(-3)].join("\n");
}

/** @param {{state: string}} job */
function hasEnded({ state }) {
  return state !== "queued" && state !== "running";
}
