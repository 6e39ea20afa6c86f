#include "common/model/records.h"
#include "common/wire/basic_fields.h"
#include "common/wire/codec.h"
#include "common/wire/packets.h"
#include "common/wire/version1.h"
// Include the schemas after convert.h, which brings in shape.h's workaround for Cap'n Proto's headers.
#include "cluster.capnp.h"
#include "records.capnp.h"

namespace formic::wire {

void fields(auto& io, Saves& v) { io(v.count, v.unanswered, v.total_s, v.until_s, v.may_have_ended_it); }
void fields(auto& io, Counted& v) { io(v.name, v.count); }
void fields(auto& io, Resources& v) {
  io(v.slots, v.memory_bytes, v.disk_bytes, v.bandwidth_bytes_per_s, v.counted);
}
void fields(auto& io, Units& v) { io(v.resource, v.names); }
void fields(auto& io, HostLimit& v) { io(v.kind, v.amount, v.id, v.source); }
void fields(auto& io, StepInput& v) {
  io(v.paths, v.read, v.reducers, v.split_bytes, v.cluster_slots, v.combines_in_table, v.nul_ends_lines,
     v.host);
}
void fields(auto& io, StepSpec& v) {
  io(v.first_stage, v.stage_count, v.input, v.reads, v.output, v.is_listed, v.maps, v.reducers,
     v.is_committed, v.task_s, v.earlier_digests);
}
void fields(auto& io, StageSpec& v) {
  io(v.kind, v.task_count, v.need, v.max_attempts, v.tolerated_failures, v.idempotent, v.silence_limit_s,
     v.time_limit_s, v.labels, v.min_speed, v.max_failed_tasks, v.name, v.program, v.plan, v.partitions,
     v.partitioner, v.record_type, v.writes_output, v.replies, v.state, v.stdout_path, v.stderr_path,
     v.grace_s, v.argv, v.step, v.verify, v.checkpoint_signal, v.checkpoint_every_s);
}
void fields(auto& io, ShippedFile& v) { io(v.name, v.hash, v.size_bytes, v.executable, v.packed); }
void fields(auto& io, Program& v) {
  io(v.builtin, v.argv, v.folder, v.environment, v.umask, v.image, v.files, v.parameters);
}
void fields(auto& io, OutputOptions& v) { io(v.overwrite, v.single_file, v.compression); }
void fields(auto& io, OutputSpec& v) { io(v.path, v.staging, v.mark_success, v.options); }
void fields(auto& io, StateSpec& v) { io(v.seed, v.keep, v.constant, v.grace_s); }
void fields(auto& io, Terms& v) { io(v.priority, v.deadline_s, v.budget, v.choices, v.verify); }
void fields(auto& io, TaskList& v) {
  io(v.splits, v.seconds, v.inputs, v.first_index, v.indexes, v.origin_tasks, v.payloads);
}
void fields(auto& io, StageDefinition& v) { io(v.spec, v.tasks, v.edges); }
void fields(auto& io, JobSpec& v) { io(v.name, v.queue, v.policy, v.programs, v.output, v.terms); }
void fields(auto& io, HeldState& v) { io(v.origin_task, v.worker, v.stage); }
void fields(auto& io, Submission& v) {
  io(v.token, v.spec, v.stages, v.open, v.refuse_if_busy, v.rerun_of, v.origin, v.states, v.waiter, v.after);
}
void fields(auto& io, Listing& v) { io(v.stages, v.probes); }
void fields(auto& io, Observation& v) { io(v.stage, v.digest); }
void fields(auto& io, ExtendJob& v) { io(v.job, v.serial, v.stages, v.released, v.observed, v.closes); }
void fields(auto& io, HostLoad& v) {
  io(v.cpu, v.memory, v.reads_per_s, v.writes_per_s, v.await_ms, v.service_ms);
}
void fields(auto& io, TaskUse& v) { io(v.cores, v.memory_bytes, v.reads_per_s, v.writes_per_s); }
void fields(auto& io, AttemptCounts& v) { io(v.succeeded, v.failed, v.lost, v.killed); }
void fields(auto& io, StageReport& v) {
  io(v.kind, v.total, v.done, v.running, v.failed, v.progress, v.name, v.after, v.is_in_flow,
     v.awaits_listing, v.is_skipped, v.output, v.error, v.is_unrepeatable, v.least_index, v.greatest_index,
     v.stdout_path, v.stderr_path);
}
void fields(auto& io, KeptWork& v) { io(v.kind, v.worker, v.path); }
void fields(auto& io, JobReport& v) {
  io(v.id, v.name, v.state, v.queue, v.policy, v.submitted_s, v.elapsed_s, v.stages, v.attempts, v.counters,
     v.lost_work_s, v.cost, v.output, v.error, v.first_index, v.terms, v.late_tasks, v.migrations, v.kept,
     v.open, v.client_s, v.after, v.rechecks, v.recheck_s, v.wrong_results, v.voided_results,
     v.unchecked_hosts, v.doubted_hosts, v.checkpoints, v.checkpoint_s, v.folder);
}
void fields(auto& io, Totals& v) {
  io(v.attempts, v.lost_work_s, v.migrations, v.cost, v.rechecks, v.wrong_results, v.voided_results);
}
void fields(auto& io, Arrival& v) { io(v.from, v.kind, v.move_s, v.pause_s, v.copied_bytes); }
void fields(auto& io, AttemptRecord& v) {
  io(v.id, v.task, v.number, v.worker, v.incarnation, v.state, v.backup, v.spends_attempt, v.started_s,
     v.run_s, v.trust, v.reason, v.error, v.status, v.exit_status, v.peak_memory_bytes, v.output_bytes,
     v.counters, v.index, v.input, v.use, v.cost, v.arrival, v.digests, v.consumed, v.files, v.checkpoint,
     v.units, v.borrowed_slots, v.stage_less_step, v.side_digest, v.is_recheck, v.check, v.saves,
     v.failed_for_good);
}
void fields(auto& io, WorkerReport& v) {
  io(v.name, v.host, v.state, v.pid, v.slots, v.running, v.trust, v.capacity, v.free, v.labels, v.price,
     v.speed, v.load, v.allocation, v.time_left_s, v.idle_s, v.link_trust, v.limits, v.checked_results,
     v.wrong_results, v.is_caught, v.jobs_in_doubt);
}
void fields(auto& io, QueueReport& v) {
  io(v.name, v.policy, v.weight, v.closed, v.jobs, v.waiting_tasks, v.used_slots, v.cost, v.figures);
}
void fields(auto& io, WorkerOffer& v) {
  io(v.name, v.host, v.incarnation, v.pid, v.capacity, v.price, v.standby, v.shuffle_endpoint,
     v.shuffle_folder, v.speed, v.host_cores, v.host_memory_bytes, v.labels, v.allocation, v.leaves_s,
     v.state_folder, v.limits, v.units);
}

void fields(auto& io, Transfer& v) { io(v.worker, v.bytes, v.seconds); }
void fields(auto& io, AttemptReport& v) {
  io(v.attempt, v.ending, v.run_s, v.transfer_s, v.transfer_bytes, v.output_bytes, v.peak_memory_bytes,
     v.exit_status, v.error, v.status, v.counters, v.bad_sources, v.use, v.background, v.transfers, v.digests,
     v.files, v.checkpoint, v.listing, v.side_digest, v.saves);
}
void fields(auto& io, HeldOutput& v) { io(v.job, v.attempt); }
void fields(auto& io, Join& v) { io(v.offer, v.disk_intact, v.running, v.finished, v.outputs, v.jobs); }
void fields(auto& io, AttemptProgress& v) {
  io(v.attempt, v.fraction, v.started, v.use, v.checkpoint, v.saves);
}
void fields(auto& io, OpenJob& v) { io(v.job, v.spec); }
void fields(auto& io, BlockSource& v) {
  io(v.worker, v.host, v.shuffle_endpoint, v.shuffle_folder, v.outputs, v.task_indexes);
}
void fields(auto& io, OpenStage& v) { io(v.job, v.spec); }
void fields(auto& io, EdgeInput& v) { io(v.sources, v.partition, v.output_count, v.task_count); }
void fields(auto& io, CopyOutput& v) { io(v.copy, v.source); }
void fields(auto& io, ListInput& v) {
  io(v.listing, v.job, v.program, v.stage, v.stage_number, v.kept_bytes);
}
void fields(auto& io, Launch& v) {
  io(v.attempt, v.task, v.number, v.backup, v.split, v.edges, v.index, v.input, v.fresh_state, v.origin,
     v.resumes, v.units, v.borrowed_slots, v.payload, v.is_recheck, v.save_s, v.goes_on_after_saving);
}
void fields(auto& io, Stop& v) { io(v.attempt, v.moving); }
void fields(auto& io, Recall& v) { io(v.attempt); }
void fields(auto& io, DropOutput& v) { io(v.output); }
void fields(auto& io, CloseJob& v) { io(v.job); }
void fields(auto& io, GetJob& v) { io(v.job, v.hold_s, v.waiter); }
void fields(auto& io, ListAttempts& v) { io(v.job, v.after, v.through); }
void fields(auto& io, ListJobs& v) { io(v.brief); }
void fields(auto& io, KillJob& v) { io(v.job, v.error); }
void fields(auto& io, GetCluster& v) { io(v.min_workers, v.hold_s); }
void fields(auto& io, WorkerExited& v) { io(v.worker, v.pid, v.orderly); }
void fields(auto& io, AttemptList& v) { io(v.attempts); }
void fields(auto& io, JobList& v) { io(v.jobs); }
void fields(auto& io, ClusterReport& v) { io(v.jobtracker_pid, v.workers, v.queues, v.totals); }
void fields(auto& io, CopyState& v) {
  io(v.copy, v.task, v.source_worker, v.source_endpoint, v.final, v.origin);
}
void fields(auto& io, DropState& v) { io(v.origin); }
void fields(auto& io, Resize& v) { io(v.attempt, v.need); }
void fields(auto& io, ClusterRules& v) {
  io(v.worker_keys, v.heartbeat_s, v.worker_timeout_s, v.same_host_shortcut, v.cluster_id, v.checkpoints);
}
void fields(auto& io, Thaw& v) { io(v.attempt); }
void fields(auto& io, KeepState& v) { io(v.origin); }
void fields(auto& io, DropSaved& v) { io(v.origin); }
void fields(auto& io, MoveTask& v) { io(v.job, v.index, v.worker, v.kind); }
void fields(auto& io, DrainWorker& v) { io(v.worker, v.draining, v.force); }
void fields(auto& io, ResizeJob& v) { io(v.job, v.need); }
void fields(auto& io, GetSubmission& v) { io(v.job); }
void fields(auto& io, Reload&) { io(); }
void fields(auto& io, ExplainJob& v) { io(v.job); }
void fields(auto& io, RereadKeys&) { io(); }
void fields(auto& io, ExpectWorkers& v) { io(v.kinds); }
void fields(auto& io, ForgetJob& v) { io(v.job); }
void fields(auto& io, GetStage& v) { io(v.job, v.stage, v.hold_s, v.waiter); }
void fields(auto& io, StageOutcome& v) {
  io(v.job, v.finished, v.digest, v.counters, v.attempts, v.failed_tasks);
}
void fields(auto& io, ClearHost& v) { io(v.name); }
void fields(auto& io, SaveCheckpoint& v) { io(v.attempt); }
void fields(auto& io, Backlog& v) { io(v.wanted_workers, v.workers); }
void fields(auto& io, Remarks& v) { io(v.lines); }
void fields(auto& io, Refusal& v) { io(v.message, v.bad_usage, v.retry_after_s); }
void fields(auto& io, Call& v) { io(v.id, v.request, v.cluster_id); }
void fields(auto& io, Answer& v) { io(v.call, v.reply, v.cluster_id); }
void fields(auto& io, Probe&) { io(); }
void fields(auto& io, SessionId& v) { io(v.jobtracker, v.worker, v.incarnation, v.number); }
void fields(auto& io, Batch& v) { io(v.first, v.items, v.acknowledged); }
void fields(auto& io, Hello& v) { io(v.session, v.sent_s, v.join); }
void fields(auto& io, FromWorker& v) { io(v.session, v.sent_s, v.reports, v.heartbeat, v.progress, v.load); }
void fields(auto& io, ToWorker& v) { io(v.session, v.heard_s, v.orders); }
void fields(auto& io, Rejoin& v) { io(v.session, v.jobtracker); }
void fields(auto& io, JoinRefused& v) { io(v.session, v.reason); }

void fields(auto& io, IdLimits& v) { io(v.next_job, v.next_attempt); }
void fields(auto& io, JobAdded& v) { io(v.job, v.submitted_s, v.submission, v.queue_policy, v.queue_weight); }
void fields(auto& io, JobExtended& v) { io(v.extension); }
void fields(auto& io, StepListed& v) { io(v.job, v.stages); }
void fields(auto& io, StepCommitted& v) { io(v.job, v.first_stage); }
void fields(auto& io, RunTimes& v) { io(v.job_name, v.last_job, v.seconds); }
void fields(auto& io, JobDecided& v) { io(v.job, v.verdict, v.error); }
void fields(auto& io, JobEnded& v) { io(v.report, v.token, v.origin, v.owns_saved, v.states); }
void fields(auto& io, JobForgotten& v) { io(v.job); }
void fields(auto& io, TrustHistory& v) { io(v.version, v.values); }
void fields(auto& io, HostClaim& v) { io(v.attempt, v.need, v.units); }
void fields(auto& io, WorkerRecord& v) {
  io(v.offer, v.trust, v.draining, v.claims, v.checked_results, v.wrong_results);
}
void fields(auto& io, ClusterTrust& v) { io(v.trust); }
void fields(auto& io, ForgottenTotals& v) { io(v.totals); }
void fields(auto& io, HostRecord& v) { io(v.name, v.agreed_in_a_row, v.caught_by); }
void fields(auto& io, AttemptsJudged& v) { io(v.job, v.state, v.attempts); }
void fields(auto& io, PolicyRecord& v) { io(v.queue, v.policy, v.history); }

void fields(auto& io, JobSpecV1& v) {
  io(v.name, v.queue, v.policy, v.program, v.stages, v.parameters, v.plan, v.output, v.first_index, v.terms,
     v.state, v.stdout_path, v.stderr_path);
}
void fields(auto& io, SubmissionV1& v) {
  io(v.token, v.spec, v.splits, v.task_seconds, v.refuse_if_busy, v.inputs, v.indexes);
}
void fields(auto& io, JobAddedV1& v) { io(v.job, v.submitted_s, v.submission); }

FORMIC_WIRE_ROOT(Split)
FORMIC_WIRE_ROOT(Order)
FORMIC_WIRE_ROOT(AttemptReport)
FORMIC_WIRE_ROOT(Inbound)
FORMIC_WIRE_ROOT(Outbound)
FORMIC_WIRE_ROOT(Record)
FORMIC_WIRE_ROOT(RecordV1)

}  // namespace formic::wire
