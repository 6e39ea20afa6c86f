# Jobs and reports, which are both sent and stored: common/model/job.h and reports.h.
@0xe6ec7092007a3c51;

$import "/capnp/c++.capnp".namespace("formic::wire::schema");

using import "basics.capnp".StageKind;
using import "basics.capnp".Parameter;
using import "basics.capnp".Split;
using import "basics.capnp".ReadOptions;
using import "basics.capnp".Edge;
using import "basics.capnp".Counter;
using import "basics.capnp".ResultFile;
using import "basics.capnp".TaskId;

enum JobState {
  unset @0;
  queued @1;
  running @2;
  succeeded @3;
  failed @4;
  killed @5;
}

enum AttemptState {
  unset @0;
  running @1;
  succeeded @2;
  failed @3;
  lost @4;
  killed @5;
  withdrawn @6;
  compared @7;
  wrong @8;
  voided @9;
}

enum Verify {
  unset @0;
  byDefault @1;
  off @2;
  trust @3;
  all @4;
  boinc @5;
}

enum CheckOutcome {
  unset @0;
  unchecked @1;
  agreed @2;
  unrepeatable @3;
}

enum WorkerState {
  unset @0;
  up @1;
  standby @2;
  lost @3;
  draining @4;
}

enum MoveKind {
  unset @0;
  cold @1;
  hot @2;
  clone @3;
}

enum KeptKind {
  unset @0;
  checkpoints @1;
  state @2;
  results @3;
}

enum LimitKind {
  unset @0;
  cpus @1;
  memory @2;
  disk @3;
}

struct Figure {
  name @0 :Data;
  value @1 :Float64;
}

struct Counted {
  name @0 :Data;
  count @1 :UInt32;
}

struct Resources {
  slots @0 :UInt32;
  memoryBytes @1 :UInt64;
  diskBytes @2 :UInt64;
  bandwidthBytesPerS @3 :UInt64;
  counted @4 :List(Counted);
}

struct Units {
  resource @0 :Data;
  names @1 :List(Data);
}

struct HostLimit {
  kind @0 :LimitKind;
  amount @1 :UInt64;
  id @2 :Data;
  source @3 :Data;
}

struct StepInput {
  paths @0 :List(Data);
  read @1 :ReadOptions;
  reducers @2 :UInt32;
  splitBytes @3 :UInt64;
  clusterSlots @4 :UInt32;
  combinesInTable @5 :Bool;
  nulEndsLines @6 :Bool;
  host @7 :Data;
}

struct StepSpec {
  firstStage @0 :UInt32;
  stageCount @1 :UInt32;
  input @2 :StepInput;
  reads @3 :List(Data);
  output @4 :OutputSpec;
  isListed @5 :Bool;
  maps @6 :UInt32;
  reducers @7 :UInt32;
  isCommitted @8 :Bool;
  taskS @9 :Float64;
  earlierDigests @10 :List(UInt64);
}

struct StageSpec {
  kind @0 :StageKind;
  taskCount @1 :UInt32;
  need @2 :Resources;
  maxAttempts @3 :UInt32;
  toleratedFailures @4 :UInt32;
  idempotent @5 :Bool;
  silenceLimitS @6 :Float64;
  timeLimitS @7 :Float64;
  labels @8 :List(Data);
  minSpeed @9 :Float64;
  maxFailedTasks @10 :UInt32;
  name @11 :Data;
  program @12 :UInt32;
  plan @13 :Data;
  partitions @14 :UInt32;
  partitioner @15 :Data;
  recordType @16 :Data;
  writesOutput @17 :Bool;
  replies @18 :Bool;
  state @19 :StateSpec;
  stdoutPath @20 :Data;
  stderrPath @21 :Data;
  graceS @22 :Float64;
  argv @23 :List(Data);
  step @24 :StepSpec;
  verify @25 :Verify = byDefault;
  checkpointSignal @26 :Int32;
  checkpointEveryS @27 :Float64;
}

struct ShippedFile {
  name @0 :Data;
  hash @1 :Data;
  sizeBytes @2 :UInt64;
  executable @3 :Bool;
  packed @4 :Bool;
}

struct Program {
  builtin @0 :Data;
  argv @1 :List(Data);
  folder @2 :Data;
  environment @3 :List(Data);
  umask @4 :UInt32;
  image @5 :ShippedFile;
  files @6 :List(ShippedFile);
  parameters @7 :List(Parameter);
}

struct OutputOptions {
  overwrite @0 :Bool;
  singleFile @1 :Bool;
  compression @2 :Data;
}

struct OutputSpec {
  path @0 :Data;
  staging @1 :Data;
  markSuccess @2 :Bool;
  options @3 :OutputOptions;
}

struct StateSpec {
  seed @0 :Data;
  keep @1 :Data;
  constant @2 :Bool;
  graceS @3 :Float64;
}

struct Terms {
  priority @0 :Int32;
  deadlineS @1 :Float64;
  budget @2 :Float64;
  choices @3 :List(Figure);
  verify @4 :Verify = byDefault;
}

struct TaskList {
  splits @0 :List(Split);
  seconds @1 :List(Float64);
  inputs @2 :List(Data);
  firstIndex @3 :Int64;
  indexes @4 :List(Int64);
  originTasks @5 :List(UInt32);
  payloads @6 :List(Data);
}

struct StageDefinition {
  spec @0 :StageSpec;
  tasks @1 :TaskList;
  edges @2 :List(Edge);
}

struct JobSpec {
  name @0 :Data;
  queue @1 :Data;
  policy @2 :Data;
  programs @3 :List(Program);
  output @4 :OutputSpec;
  terms @5 :Terms;
}

struct HeldState {
  originTask @0 :UInt32;
  worker @1 :Data;
  stage @2 :UInt32;
}

struct Submission {
  token @0 :Data;
  spec @1 :JobSpec;
  stages @2 :List(StageDefinition);
  open @3 :Bool;
  refuseIfBusy @4 :Bool;
  rerunOf @5 :UInt64;
  origin @6 :UInt64;
  states @7 :List(HeldState);
  waiter @8 :UInt64;
  after @9 :List(UInt64);
}

struct Listing {
  stages @0 :List(StageDefinition);
  probes @1 :Split;
}

struct Observation {
  stage @0 :UInt32;
  digest @1 :UInt64;
}

struct ExtendJob {
  job @0 :UInt64;
  serial @1 :UInt32;
  stages @2 :List(StageDefinition);
  released @3 :List(UInt32);
  observed @4 :List(Observation);
  closes @5 :Bool;
}

struct HostLoad {
  cpu @0 :Float64;
  memory @1 :Float64;
  readsPerS @2 :Float64;
  writesPerS @3 :Float64;
  awaitMs @4 :Float64;
  serviceMs @5 :Float64;
}

struct TaskUse {
  cores @0 :Float64;
  memoryBytes @1 :UInt64;
  readsPerS @2 :Float64;
  writesPerS @3 :Float64;
}

struct AttemptCounts {
  succeeded @0 :UInt64;
  failed @1 :UInt64;
  lost @2 :UInt64;
  killed @3 :UInt64;
}

struct StageReport {
  kind @0 :StageKind;
  total @1 :UInt32;
  done @2 :UInt32;
  running @3 :UInt32;
  failed @4 :UInt32;
  progress @5 :Float64;
  name @6 :Data;
  after @7 :List(UInt32);
  isInFlow @8 :Bool;
  awaitsListing @9 :Bool;
  isSkipped @10 :Bool;
  output @11 :Data;
  error @12 :Data;
  isUnrepeatable @13 :Bool;
  leastIndex @14 :Int64;
  greatestIndex @15 :Int64;
  stdoutPath @16 :Data;
  stderrPath @17 :Data;
}

struct KeptWork {
  kind @0 :KeptKind;
  worker @1 :Data;
  path @2 :Data;
}

struct JobReport {
  id @0 :UInt64;
  name @1 :Data;
  state @2 :JobState;
  queue @3 :Data;
  policy @4 :Data;
  submittedS @5 :Float64;
  elapsedS @6 :Float64;
  stages @7 :List(StageReport);
  attempts @8 :AttemptCounts;
  counters @9 :List(Counter);
  lostWorkS @10 :Float64;
  cost @11 :Float64;
  output @12 :Data;
  error @13 :Data;
  firstIndex @14 :Int64;
  terms @15 :Terms;
  lateTasks @16 :UInt64;
  migrations @17 :UInt64;
  kept @18 :List(KeptWork);
  open @19 :Bool;
  clientS @20 :Float64;
  after @21 :List(UInt64);
  rechecks @22 :UInt64;
  recheckS @23 :Float64;
  wrongResults @24 :UInt64;
  voidedResults @25 :UInt64;
  uncheckedHosts @26 :List(Data);
  doubtedHosts @27 :List(Data);
  checkpoints @28 :UInt64;
  checkpointS @29 :Float64;
  folder @30 :Data;
}

struct Totals {
  attempts @0 :AttemptCounts;
  lostWorkS @1 :Float64;
  migrations @2 :UInt64;
  cost @3 :List(Figure);
  rechecks @4 :UInt64;
  wrongResults @5 :UInt64;
  voidedResults @6 :UInt64;
}

struct Arrival {
  from @0 :Data;
  kind @1 :MoveKind;
  moveS @2 :Float64;
  pauseS @3 :Float64;
  copiedBytes @4 :UInt64;
}

struct AttemptRecord {
  id @0 :UInt64;
  task @1 :TaskId;
  number @2 :UInt32;
  worker @3 :Data;
  incarnation @4 :UInt64;
  state @5 :AttemptState;
  backup @6 :Bool;
  spendsAttempt @7 :Bool;
  startedS @8 :Float64;
  runS @9 :Float64;
  trust @10 :Float64;
  reason @11 :Data;
  error @12 :Data;
  status @13 :Data;
  exitStatus @14 :Int32;
  peakMemoryBytes @15 :UInt64;
  outputBytes @16 :UInt64;
  counters @17 :List(Counter);
  index @18 :Int64;
  input @19 :Data;
  use @20 :TaskUse;
  cost @21 :Float64;
  arrival @22 :Arrival;
  digests @23 :List(UInt64);
  consumed @24 :UInt64;
  files @25 :List(ResultFile);
  checkpoint @26 :KeptWork;
  units @27 :List(Units);
  borrowedSlots @28 :UInt32;
  stageLessStep @29 :UInt32;
  sideDigest @30 :UInt64;
  isRecheck @31 :Bool;
  check @32 :CheckOutcome = unchecked;
  saves @33 :Saves;
  failedForGood @34 :Bool;
}

struct WorkerReport {
  name @0 :Data;
  host @1 :Data;
  state @2 :WorkerState;
  pid @3 :Int32;
  slots @4 :UInt32;
  running @5 :UInt32;
  trust @6 :Float64;
  capacity @7 :Resources;
  free @8 :Resources;
  labels @9 :List(Data);
  price @10 :Float64;
  speed @11 :Float64;
  load @12 :HostLoad;
  allocation @13 :Data;
  timeLeftS @14 :Float64;
  idleS @15 :Float64;
  linkTrust @16 :Float64;
  limits @17 :List(HostLimit);
  checkedResults @18 :UInt64;
  wrongResults @19 :UInt64;
  isCaught @20 :Bool;
  jobsInDoubt @21 :List(UInt64);
}

struct QueueReport {
  name @0 :Data;
  policy @1 :Data;
  weight @2 :Float64;
  closed @3 :Bool;
  jobs @4 :UInt64;
  waitingTasks @5 :UInt64;
  usedSlots @6 :UInt64;
  cost @7 :Float64;
  figures @8 :List(Figure);
}

struct WorkerOffer {
  name @0 :Data;
  host @1 :Data;
  incarnation @2 :UInt64;
  pid @3 :Int32;
  capacity @4 :Resources;
  price @5 :Float64;
  standby @6 :Bool;
  shuffleEndpoint @7 :Data;
  shuffleFolder @8 :Data;
  speed @9 :Float64;
  hostCores @10 :Float64;
  hostMemoryBytes @11 :UInt64;
  labels @12 :List(Data);
  allocation @13 :Data;
  leavesS @14 :Float64;
  stateFolder @15 :Data;
  limits @16 :List(HostLimit);
  units @17 :List(Units);
}

struct Saves {
  count @0 :UInt32;
  unanswered @1 :UInt32;
  totalS @2 :Float64;
  untilS @3 :Float64;
  mayHaveEndedIt @4 :Bool;
}
