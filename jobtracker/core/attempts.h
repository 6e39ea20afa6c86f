#pragma once

#include "jobtracker/core/state.h"

// The bookkeeping of attempts: their ids, their records, and the resources that they hold on workers.
namespace formic::core {

/// Launches a waiting or straggling task on the worker. With no room there, the attempt is queued.
void launch(State& state, Job& job, const TaskId& task, WorkerId worker, std::string reason,
            std::optional<Arrival> arrival = std::nullopt, std::uint32_t borrowed_slots = 0);

AttemptId take_attempt_id(State& state);

/// Records that the worker may hold something of the job, so that it is told of the job's end.
void add_job_worker(State& state, Job& job, WorkerId worker);

/// Makes sure that the worker knows the job, and will be told of its end.
void open_job(State& state, Job& job, WorkerId worker);

/// The need less the slots that the attempt has borrowed.
Resources own_need(Resources need, const AttemptRecord& record);

/// Adds a running attempt to the state. It counts as queued on its worker until `begin_queued`.
void track_attempt(State& state, Job& job, AttemptRecord record, WorkerId worker);

/// Gives the worker's free resources to its queued attempts, in order, as the worker itself does.
void begin_queued(State& state, WorkerId worker);

/// The run time of an attempt that ends with no report.
double known_run_s(const State& state, const Attempt& attempt);

/// Takes the attempt from its task, so that it cannot win, and tells the policy that it ended in
/// `told_state`.
void detach_attempt(State& state, Attempt& attempt, AttemptState told_state);

/// For a record that has its final state: sets its cost, counts it in the job's totals, and stores it.
void store_final_record(State& state, Job& job, AttemptRecord& record, WorkerId worker,
                        const Resources& need);

/// Calls store_final_record and detach_attempt. The attempt holds its resources until `release_attempt`.
void close_attempt(State& state, Attempt& attempt, AttemptState final_state);

/// Closes the attempt as killed and tells its worker. No effect on a closed attempt.
void stop_attempt(State& state, Attempt& attempt);
void stop_attempts_of(State& state, const Task& task);

/// Tells the worker to stop the attempt. The attempt stays open until it is reported, so that its task does
/// not start elsewhere meanwhile.
void ask_to_leave(State& state, Attempt& attempt);

/// Forgets a closed attempt that its worker no longer has.
void release_attempt(State& state, AttemptId id);

/// Adds a final record to the job's totals.
void tally_attempt(Job& job, const AttemptRecord& record);

/// Marks the attempt's task as wanting a backup if it is late enough, or else sets a time to look again.
void review_straggler(State& state, Attempt& attempt);

}  // namespace formic::core
