#pragma once

#include <deque>
#include <string>
#include <string_view>

#include "tasktracker/streaming/child/reporter.h"

namespace formic::streaming {

/// One child's stderr, in bounded memory. What is no report goes on to this process's own stderr, of which
/// the worker keeps a bounded log.
class StderrReader {
 public:
  explicit StderrReader(Reporter& reporter) : reporter_(reporter) {}

  void add(std::string_view bytes);
  /// Takes an unfinished last line too.
  void finish();
  /// Adds a line of Formic's own to the log.
  static void note(std::string_view text);

  /// Each on a new line, indented.
  [[nodiscard]] std::string last_lines() const;

 private:
  void end_line();

  Reporter& reporter_;
  std::string line_;
  std::string unlogged_;
  std::deque<std::string> last_lines_;
};

}  // namespace formic::streaming
