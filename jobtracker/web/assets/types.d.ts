// What the pages get from page_data.h and job_data.h, or have embedded.

declare const Chart: typeof import("chart.js").Chart;

interface Page<Item> {
  items: Item[];
  offset: number;
  total: number;
  size: number;
}

/** A job in a list. Its one stage has the sums of all. */
interface BriefJob {
  id: number;
  name: string;
  state: string;
  queue: string;
  policy: string;
  submitted_s: number;
  elapsed_s: number;
  stages: [{ tasks: number; done: number; running: number; failed: number }];
  cost: number;
  budget: number | null;
  late_tasks: number;
  doubted_hosts: string[];
}

interface Step {
  name: string;
  state: string;
  /** Positions among the job's steps. */
  after: number[];
  tasks: number;
  done: number;
  running: number;
  failed: number;
  /** The least and the greatest of its tasks. */
  numbers: [number, number];
  unlisted: boolean;
  unrepeatable: boolean;
  output: string;
  error: string;
  rounds: number;
  time_s: number;
  input_bytes: number;
  output_bytes: number;
  critical: boolean;
}

interface Job extends BriefJob {
  steps: Step[];
  after: number[];
  attempts: Record<string, number>;
  lost_work_s: number;
  priority: number;
  deadline_s: number | null;
  migrations: number;
  rechecks: number;
  recheck_s: number;
  wrong_results: number;
  voided_results: number;
  checkpoints: number;
  checkpoint_s: number;
  counters: Record<string, number>;
  output: string | null;
  kept: { kind: string; worker: string | null; path: string }[];
  error: string | null;
}

interface Attempt {
  id: number;
  job: number;
  step: number;
  stage: string;
  task: number;
  attempt: number;
  state: string;
  worker: string;
  trust: number;
  started_s: number;
  run_s: number;
  reduces?: true;
  error?: string;
  input?: string;
  for_good?: true;
  checked?: true;
  origin?: string;
  why?: string;
  checkpoints?: number;
  saved_after_s?: number;
  /** In a timeline: how many attempts it stands for, if more than one. */
  count?: number;
}

interface Detail {
  attempt: {
    id: number;
    input: string | null;
    status: string | null;
    reason: string;
    error: string | null;
    peak_memory_bytes: number;
    arrival: { from: string; kind: string; pause_s: number; copied_bytes: number } | null;
  };
  log: {
    stdout: string;
    stderr: string;
    stdout_bytes: number;
    stderr_bytes: number;
    stdout_file: string | null;
    stderr_file: string | null;
    cut: boolean;
  };
}

interface JobState {
  job: Job;
  waits: string[];
  /** Null once all of its attempts have been read. */
  read_so_far: number | null;
  /** In a report: the attempts that only its timeline has. */
  unlisted?: number;
}

interface TaskPage extends JobState {
  found: Page<Attempt>;
}

interface JobPage extends TaskPage {
  bars: Attempt[];
  failures: Attempt[];
}

interface Sample {
  at_s: number;
  state: string;
  trust: number;
  slots_used: number;
  cpu: number;
  memory: number;
  outages: number;
  wrong_results: number;
}

interface WorkerInfo {
  name: string;
  host: string;
  state: string;
  slots: number;
  running: number;
  trust: number;
  price: number;
  caught: boolean;
  checked_results: number;
  wrong_results: number;
  jobs_in_doubt: number[];
  samples: Sample[];
}

interface Queue {
  name: string;
  policy: string;
  weight: number;
  closed: boolean;
  jobs: number;
  waiting_tasks: number;
  used_slots: number;
  cost: number;
}

interface Cluster {
  slots: number;
  workers: number;
  workers_up: number;
  workers_lost: number;
  queues: Queue[];
}

/** Where the pages of one job get their facts: the JobTracker, or a report. */
interface Source {
  job(job: string, signal: AbortSignal): Promise<JobPage>;
  task(job: string, step: string, task: string, signal: AbortSignal): Promise<TaskPage>;
  detail(attempt: Attempt, signal: AbortSignal): Promise<Detail | undefined>;
}

/** A page. `draw` describes all of it from what `load` gave and from the address. */
interface View<Data> {
  load(signal: AbortSignal): Promise<Data>;
  draw(data: Data): Child[];
  /** Until the next refresh, if not the usual time. */
  restMs?(data: Data): number | undefined;
}

interface Figures {
  [figure: string]: unknown;
  attempts: Record<string, number>;
}

interface Result extends Figures {
  policy: string;
  seeds: number;
  ci95: Figures | null;
  sweep: Record<string, string>;
}

interface Study {
  kind: "study";
  taken_s: number;
  scenario: string;
  live: boolean;
  results: Result[];
  /** The command line's table: the headings, and a row for each result. */
  cells: string[][];
  timelines: { policy: string; bars: Attempt[] }[];
}

interface JobReport {
  kind: "job";
  taken_s: number;
  job: Job;
  bars: Attempt[];
  failures: Attempt[];
  details: Detail[];
}

type Embedded = { kind: "live" } | { kind: "refusal"; message: string } | JobReport | Study;
