# The cluster protocol: common/model/worker_messages.h and client_messages.h, and packets.h.
@0x93723377dc0d547d;

$import "/capnp/c++.capnp".namespace("formic::wire::schema");

using import "basics.capnp".Ending;
using import "basics.capnp".Counter;
using import "basics.capnp".ResultFile;
using import "jobs.capnp".WorkerOffer;
using import "jobs.capnp".JobSpec;
using import "jobs.capnp".StageSpec;
using import "jobs.capnp".ExtendJob;
using import "basics.capnp".TaskId;
using import "basics.capnp".Split;
using import "jobs.capnp".Submission;
using import "jobs.capnp".AttemptRecord;
using import "jobs.capnp".JobReport;
using import "jobs.capnp".WorkerReport;
using import "jobs.capnp".QueueReport;
using import "jobs.capnp".Resources;
using import "jobs.capnp".HostLoad;
using import "jobs.capnp".TaskUse;
using import "jobs.capnp".MoveKind;
using import "jobs.capnp".KeptWork;
using import "jobs.capnp".Totals;
using import "jobs.capnp".Units;
using import "jobs.capnp".Listing;
using import "jobs.capnp".Program;
using import "jobs.capnp".Saves;

struct Transfer {
  worker @0 :Data;
  bytes @1 :UInt64;
  seconds @2 :Float64;
}

struct AttemptReport {
  attempt @0 :UInt64;
  ending @1 :Ending;
  runS @2 :Float64;
  transferS @3 :Float64;
  transferBytes @4 :UInt64;
  outputBytes @5 :UInt64;
  peakMemoryBytes @6 :UInt64;
  exitStatus @7 :Int32;
  error @8 :Data;
  status @9 :Data;
  counters @10 :List(Counter);
  badSources @11 :List(UInt64);
  use @12 :TaskUse;
  background @13 :HostLoad;
  transfers @14 :List(Transfer);
  digests @15 :List(UInt64);
  files @16 :List(ResultFile);
  checkpoint @17 :KeptWork;
  listing @18 :Listing;
  sideDigest @19 :UInt64;
  saves @20 :Saves;
}

struct HeldOutput {
  job @0 :UInt64;
  attempt @1 :UInt64;
}

struct Join {
  offer @0 :WorkerOffer;
  diskIntact @1 :Bool;
  running @2 :List(UInt64);
  finished @3 :List(AttemptReport);
  outputs @4 :List(HeldOutput);
  jobs @5 :List(UInt64);
}

struct AttemptProgress {
  attempt @0 :UInt64;
  fraction @1 :Float64;
  started @2 :Bool;
  use @3 :TaskUse;
  checkpoint @4 :KeptWork;
  saves @5 :Saves;
}

struct OpenJob {
  job @0 :UInt64;
  spec @1 :JobSpec;
}

struct OpenStage {
  job @0 :UInt64;
  spec @1 :StageSpec;
}

struct BlockSource {
  worker @0 :Data;
  host @1 :Data;
  shuffleEndpoint @2 :Data;
  shuffleFolder @3 :Data;
  outputs @4 :List(HeldOutput);
  taskIndexes @5 :List(UInt32);
}

struct EdgeInput {
  sources @0 :List(BlockSource);
  partition @1 :UInt32;
  outputCount @2 :UInt32;
  taskCount @3 :UInt32;
}

struct Launch {
  attempt @0 :UInt64;
  task @1 :TaskId;
  number @2 :UInt32;
  backup @3 :Bool;
  split @4 :Split;
  edges @5 :List(EdgeInput);
  index @6 :Int64;
  input @7 :Data;
  freshState @8 :Bool;
  origin @9 :TaskId;
  resumes @10 :Bool;
  units @11 :List(Units);
  borrowedSlots @12 :UInt32;
  payload @13 :Data;
  isRecheck @14 :Bool;
  saveS @15 :Float64;
  goesOnAfterSaving @16 :Bool;
}

struct Stop {
  attempt @0 :UInt64;
  moving @1 :Bool;
}

struct Recall {
  attempt @0 :UInt64;
}

struct DropOutput {
  output @0 :HeldOutput;
}

struct CloseJob {
  job @0 :UInt64;
}

struct CopyState {
  copy @0 :UInt64;
  task @1 :TaskId;
  sourceWorker @2 :Data;
  sourceEndpoint @3 :Data;
  final @4 :Bool;
  origin @5 :TaskId;
}

struct DropState {
  origin @0 :TaskId;
}

struct Resize {
  attempt @0 :UInt64;
  need @1 :Resources;
}

struct ClusterRules {
  workerKeys @0 :List(Data);
  heartbeatS @1 :Float64;
  workerTimeoutS @2 :Float64;
  sameHostShortcut @3 :Bool;
  clusterId @4 :Data;
  checkpoints @5 :Data;
}

struct Thaw {
  attempt @0 :UInt64;
}

struct KeepState {
  origin @0 :TaskId;
}

struct DropSaved {
  origin @0 :UInt64;
}

struct CopyOutput {
  copy @0 :UInt64;
  source @1 :BlockSource;
}

struct ListInput {
  listing @0 :UInt64;
  job @1 :UInt64;
  program @2 :Program;
  stage @3 :StageSpec;
  stageNumber @4 :UInt32;
  keptBytes @5 :UInt64;
}

struct Order {
  union {
    unset @0 :Void;
    openJob @1 :OpenJob;
    launch @2 :Launch;
    stop @3 :Stop;
    recall @4 :Recall;
    dropOutput @5 :DropOutput;
    closeJob @6 :CloseJob;
    copyState @7 :CopyState;
    dropState @8 :DropState;
    resize @9 :Resize;
    clusterRules @10 :ClusterRules;
    thaw @11 :Thaw;
    keepState @12 :KeepState;
    dropSaved @13 :DropSaved;
    openStage @14 :OpenStage;
    copyOutput @15 :CopyOutput;
    listInput @16 :ListInput;
    saveCheckpoint @17 :SaveCheckpoint;
  }
}

struct GetJob {
  job @0 :UInt64;
  holdS @1 :Float64;
  waiter @2 :UInt64;
}

struct ListAttempts {
  job @0 :UInt64;
  after @1 :UInt64;
  through @2 :UInt64;
}

struct ListJobs {
  brief @0 :Bool;
}

struct KillJob {
  job @0 :UInt64;
  error @1 :Data;
}

struct GetCluster {
  minWorkers @0 :UInt32;
  holdS @1 :Float64;
}

struct WorkerExited {
  worker @0 :Data;
  pid @1 :Int32;
  orderly @2 :Bool;
}

struct MoveTask {
  job @0 :UInt64;
  index @1 :Int64;
  worker @2 :Data;
  kind @3 :MoveKind;
}

struct DrainWorker {
  worker @0 :Data;
  draining @1 :Bool;
  force @2 :Bool;
}

struct ResizeJob {
  job @0 :UInt64;
  need @1 :Resources;
}

struct GetSubmission {
  job @0 :UInt64;
}

struct Reload {}

struct ExplainJob {
  job @0 :UInt64;
}

struct RereadKeys {}

struct ExpectWorkers {
  kinds @0 :List(WorkerOffer);
}

struct ForgetJob {
  job @0 :UInt64;
}

struct GetStage {
  job @0 :UInt64;
  stage @1 :UInt32;
  holdS @2 :Float64;
  waiter @3 :UInt64;
}

struct Request {
  union {
    unset @0 :Void;
    submission @1 :Submission;
    getJob @2 :GetJob;
    listAttempts @3 :ListAttempts;
    listJobs @4 :ListJobs;
    killJob @5 :KillJob;
    getCluster @6 :GetCluster;
    workerExited @7 :WorkerExited;
    moveTask @8 :MoveTask;
    drainWorker @9 :DrainWorker;
    resizeJob @10 :ResizeJob;
    getSubmission @11 :GetSubmission;
    reload @12 :Reload;
    explainJob @13 :ExplainJob;
    rereadKeys @14 :RereadKeys;
    expectWorkers @15 :ExpectWorkers;
    forgetJob @16 :ForgetJob;
    extendJob @17 :ExtendJob;
    getStage @18 :GetStage;
    clearHost @19 :ClearHost;
  }
}

struct AttemptList {
  attempts @0 :List(AttemptRecord);
}

struct JobList {
  jobs @0 :List(JobReport);
}

struct ClusterReport {
  jobtrackerPid @0 :Int32;
  workers @1 :List(WorkerReport);
  queues @2 :List(QueueReport);
  totals @3 :Totals;
}

struct Backlog {
  wantedWorkers @0 :List(UInt32);
  workers @1 :List(WorkerReport);
}

struct Refusal {
  message @0 :Data;
  badUsage @1 :Bool;
  retryAfterS @2 :Float64;
}

struct Remarks {
  lines @0 :List(Data);
}

struct StageOutcome {
  job @0 :JobReport;
  finished @1 :Bool;
  digest @2 :UInt64;
  counters @3 :List(Counter);
  attempts @4 :List(UInt64);
  failedTasks @5 :List(UInt32);
}

struct Reply {
  union {
    unset @0 :Void;
    refusal @1 :Refusal;
    jobReport @2 :JobReport;
    attemptList @3 :AttemptList;
    jobList @4 :JobList;
    clusterReport @5 :ClusterReport;
    submission @6 :Submission;
    remarks @7 :Remarks;
    backlog @8 :Backlog;
    stageOutcome @9 :StageOutcome;
  }
}

struct Call {
  id @0 :UInt64;
  request @1 :Request;
  clusterId @2 :Data;
}

struct Answer {
  call @0 :UInt64;
  reply @1 :Reply;
  clusterId @2 :Data;
}

struct Probe {}

struct SessionId {
  jobtracker @0 :UInt64;
  worker @1 :Data;
  incarnation @2 :UInt64;
  number @3 :UInt64;
}

struct Batch {
  first @0 :UInt64;
  items @1 :List(Data);
  acknowledged @2 :UInt64;
}

struct Hello {
  session @0 :SessionId;
  sentS @1 :Float64;
  join @2 :Join;
}

struct FromWorker {
  session @0 :SessionId;
  sentS @1 :Float64;
  reports @2 :Batch;
  heartbeat @3 :Bool;
  progress @4 :List(AttemptProgress);
  load @5 :HostLoad;
}

struct ToWorker {
  session @0 :SessionId;
  heardS @1 :Float64;
  orders @2 :Batch;
}

struct Rejoin {
  session @0 :SessionId;
  jobtracker @1 :UInt64;
}

struct JoinRefused {
  session @0 :SessionId;
  reason @1 :Data;
}

struct Inbound {
  union {
    unset @0 :Void;
    probe @1 :Probe;
    call @2 :Call;
    hello @3 :Hello;
    fromWorker @4 :FromWorker;
  }
}

struct Outbound {
  union {
    unset @0 :Void;
    probe @1 :Probe;
    answer @2 :Answer;
    toWorker @3 :ToWorker;
    rejoin @4 :Rejoin;
    joinRefused @5 :JoinRefused;
  }
}

struct SaveCheckpoint {
  attempt @0 :UInt64;
}

struct ClearHost {
  name @0 :Data;
}
