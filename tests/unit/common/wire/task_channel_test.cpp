#include "common/wire/task_channel.h"

#include <gmock/gmock.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "common/wire/codec.h"
#include "common/wire/header.h"
#include "tests/support/golden.h"

namespace formic::wire {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

// What the files in tests/golden hold, with no two fields alike. Never change these.
std::vector<TaskOrder> version_1_orders() {
  return {PlanJob{{{"key", "value"}}, {{{{"/in", 1, 2}}}}, 3}, RunTask{{4, 5, 6},
                                                                       StageKind::reduce,
                                                                       7,
                                                                       8,
                                                                       9,
                                                                       10,
                                                                       11,
                                                                       {{"name", "é"}},
                                                                       std::string("pl\0an", 5),
                                                                       {{{"/split", 12, 13}}},
                                                                       {{"/segment", 14, 15}},
                                                                       "/spill",
                                                                       "/output"}};
}

std::vector<TaskAnswer> version_1_answers() {
  return {JobPlan{"error", true, "plan"}, TaskProgress{0.25, "status"},
          TaskResult{Ending::source_damaged, "cause", {{"counter", -1}}, 2, 3, 4}};
}

class TaskProtocol : public testing::Test {
 protected:
  TaskProtocol() {
    auto [near, far] = socket_pair(SOCK_NONBLOCK);
    parent.emplace(std::move(near));
    task.emplace(std::move(far));
  }

  static void write_raw(int fd, std::string_view bytes) {
    ASSERT_EQ(::write(fd, bytes.data(), bytes.size()), static_cast<ssize_t>(bytes.size()));
  }

  /// The file's bytes arrive one at a time.
  template <class Message>
  static void expect_golden(const std::string& name, int from, auto& to,
                            const std::vector<Message>& expected) {
    std::size_t count = 0;
    for (const char byte : test::golden(name)) {
      write_raw(from, {&byte, 1});
      if (const auto message = to.receive()) {
        EXPECT_EQ(encode(*message), encode(expected.at(count++)));
      }
    }
    EXPECT_EQ(count, expected.size());
  }

  std::optional<ParentChannel> parent;
  std::optional<TaskChannel> task;
};

TEST_F(TaskProtocol, ReadsTheFirstVersion) {
  expect_golden("task-orders-v1.bin", parent->fd(), *task, version_1_orders());
  expect_golden("task-answers-v1.bin", task->fd(), *parent, version_1_answers());
}

TEST_F(TaskProtocol, AMessageLargerThanTheSocketsBufferArrivesWhole) {
  const std::string plan(4 * kMiB, 'p');
  EXPECT_FALSE(parent->send(RunTask{.plan = plan}));
  std::optional<TaskOrder> order;
  while (!(order = task->receive())) parent->flush();
  EXPECT_TRUE(std::get<RunTask>(*order).plan == plan);
}

TEST_F(TaskProtocol, WhatWasSentBeforeTheEndIsReceived) {
  task->send(TaskProgress{0.5});
  task->send(TaskResult{});
  task.reset();
  EXPECT_TRUE(parent->send(PlanJob{}));
  EXPECT_TRUE(std::holds_alternative<TaskProgress>(parent->receive().value()));
  EXPECT_TRUE(std::holds_alternative<TaskResult>(parent->receive().value()));
  EXPECT_FALSE(parent->receive());
  EXPECT_TRUE(parent->closed());
}

TEST_F(TaskProtocol, AnotherVersionIsToldToRebuild) {
  write_raw(task->fd(), {"FMTK\2\0\0\0", kHeaderBytes});
  EXPECT_THAT([&] { parent->receive(); }, ThrowsMessage<VersionError>(HasSubstr("build the job's program")));
}

TEST_F(TaskProtocol, AnImpossibleLengthIsRefusedBeforeItsBytesCome) {
  write_raw(task->fd(), {"FMTK\1\0\0\0\0\0\0\0\1\0\0\0", 16});
  EXPECT_THAT([&] { parent->receive(); }, ThrowsMessage<Error>(HasSubstr("claims 4294967296 bytes")));
}

}  // namespace
}  // namespace formic::wire
