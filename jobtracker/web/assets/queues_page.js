/** @param {Cluster} cluster */
function clusterFacts({ slots, workers, workers_up, workers_lost, queues }) {
  const resting = workers - workers_up - workers_lost;
  const used = sumOf(queues, (queue) => queue.used_slots);
  return facts([
    ["Slots in use", meter(used / Math.max(1, slots), `${used} / ${slots}`)],
    ["Workers up", formatCount(workers_up)],
    resting > 0 && ["Draining or on standby", formatCount(resting)],
    ["Workers lost", badIf(workers_lost > 0, formatCount(workers_lost))],
    ["Unfinished jobs", formatCount(sumOf(queues, (queue) => queue.jobs))],
    ["Waiting tasks", formatCount(sumOf(queues, (queue) => queue.waiting_tasks))],
    [
      "Cost of all jobs",
      fixed(
        sumOf(queues, (queue) => queue.cost),
        2,
      ),
    ],
  ]);
}

/** @returns {View<Cluster>} */
function queuesView() {
  const headings = [
    "Queue",
    "Policy",
    ">Weight",
    "Fair share",
    "Share in use",
    ">Jobs",
    ">Waiting tasks",
    ">Cost",
  ];
  return {
    load: (signal) => askPage("queues", signal),
    draw(cluster) {
      const busy = cluster.queues.filter(({ used_slots, waiting_tasks }) => used_slots + waiting_tasks > 0);
      const busy_weight = sumOf(busy, ({ weight }) => weight);
      const rows = cluster.queues.map((queue) => {
        const fair = busy.includes(queue) ? queue.weight / busy_weight : 0;
        const used = queue.used_slots / Math.max(1, cluster.slots);
        const link = el("a", { href: `#/jobs?${new URLSearchParams({ queue: queue.name })}` }, queue.name);
        const cells = [
          el("span", {}, link, queue.closed && " (closed)"),
          queue.policy,
          queue.weight,
          meter(fair, formatShare(fair), "queued"),
          meter(used, formatShare(used)),
          formatCount(queue.jobs),
          formatCount(queue.waiting_tasks),
          fixed(queue.cost, 2),
        ];
        return { key: queue.name, cells };
      });
      return [
        el("h1", {}, "Queues"),
        clusterFacts(cluster),
        el("section", { class: "card" }, table(headings, rows)),
        el(
          "p",
          { class: "faint" },
          "A fair share is a queue's weight among those of the queues with tasks that run or are ready to. Costs count forgotten jobs too.",
        ),
      ];
    },
  };
}
