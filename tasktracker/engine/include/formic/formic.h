#pragma once

// Formic's API for native jobs; docs/writing-jobs.md is its manual. A job is a class:
//
//     struct WordCount {
//       using Key = std::string_view;
//       using Value = std::int64_t;
//       void map(const formic::Line& line, formic::Emitter<WordCount>& out) {
//         for (std::string_view word : line.words()) out.emit(word, 1);
//       }
//       static Value combine(Value a, Value b) { return a + b; }
//     };
//
//     int main() { return formic::serve<WordCount>(); }
//
// pipeline.h chains several jobs in one program.

#include <formic/codec.h>
#include <formic/context.h>
#include <formic/detail/loops.h>
#include <formic/emitter.h>
#include <formic/line.h>
#include <formic/lines.h>
#include <formic/output.h>
#include <formic/pipeline.h>
#include <formic/row.h>
#include <formic/table.h>

namespace formic {

/// A job class as a value, for a program that chooses among several.
class Job {
 public:
  template <class J>
  static constexpr Job of() {
    using Loops = detail::Loops<J, Line>;
    static_assert(detail::kIsWritable<typename Loops::Gives>,
                  "a Key or Value of your own type cannot be written; write it field by field, in reduce");
    return Job(Loops::code());
  }

  /// Runs the tasks that Formic sends to this process, and returns its exit status.
  [[nodiscard]] int serve() const noexcept;

 private:
  friend const detail::JobCode& code_of(const Job& job) { return job.code_; }
  explicit constexpr Job(const detail::JobCode& code) : code_(code) {}

  detail::JobCode code_;
};

/// The whole of a job's `main`.
template <class J>
int serve() noexcept {
  return Job::of<J>().serve();
}

}  // namespace formic
