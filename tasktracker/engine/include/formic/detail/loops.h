#pragma once

#include <formic/context.h>
#include <formic/detail/ports.h>
#include <formic/detail/traits.h>
#include <formic/emitter.h>
#include <formic/output.h>
#include <formic/table.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

namespace formic::detail {

/// The input of a join.
template <class K, class L, class R>
struct Sides {
  using Key = K;
  using Left = L;
  using Right = R;
};

template <class T, template <class...> class Template>
inline constexpr bool kIsA = false;
template <template <class...> class Template, class... Members>
inline constexpr bool kIsA<Template<Members...>, Template> = true;

/// Whether a job's result type, Output or Pairs, can go to a part file.
template <class Out>
inline constexpr bool kIsWritable = true;
template <class Key, class Value>
inline constexpr bool kIsWritable<Pairs<Key, Value>> = kIsPrintable<std::pair<Key, Value>>;

/// Makes the JobCode of job J. `Input` is Line if J reads files, even CSV, or else the Pairs or Sides that J
/// consumes. `Arguments` are the types of J's constructor arguments.
template <class J, class Input, class... Arguments>
struct Loops {
  static constexpr bool kJoins = kIsA<Input, Sides>;
  static constexpr bool kShuffles = HasKeys<J> && !kJoins;

  using Map = typename MapOf<J>::type;
  using Reduce = typename ReduceOf<J>::type;
  using Keyed = std::conditional_t<kJoins, Input, J>;  ///< Has the Key that `reduce` takes.

  static constexpr bool kReturnsValue = !std::is_void_v<typename Reduce::Result> &&
                                        !kIsA<typename Reduce::Last, Pairs> &&
                                        !std::is_same_v<typename Reduce::Last, Output>;

  static constexpr bool has_own_reduce() {
    if constexpr (kShuffles) {
      return HasReduce<J, const typename J::Key, Values<J>, Output>;
    } else {
      return kJoins;
    }
  }

  static constexpr auto gives() {
    using Last = typename std::conditional_t<kShuffles || kJoins, Reduce, Map>::Last;
    if constexpr (kIsA<Last, Pairs>) {
      return std::type_identity<Last>();
    } else if constexpr (has_own_reduce() && kReturnsValue) {
      return std::type_identity<Pairs<typename Keyed::Key, std::remove_cvref_t<typename Reduce::Result>>>();
    } else if constexpr (kShuffles && !has_own_reduce() && !HasFinishReduce<J, Output>) {
      return std::type_identity<Pairs<typename J::Key, typename J::Value>>();
    } else {
      return std::type_identity<Output>();
    }
  }
  /// What the job sends its results to: an Output, or Pairs.
  using Gives = typename decltype(gives())::type;

  /// Whether `map` takes a Text, such as a Row. One that would take anything, as a template does, gets lines.
  template <class Text>
  static constexpr bool reads() {
    using Out = std::conditional_t<kShuffles, Emitter<J>, Gives>;
    // NOLINTNEXTLINE(bugprone-branch-clone): the second test must not be compiled for other inputs.
    if constexpr (!std::is_same_v<Input, Line>) {
      return false;
    } else if constexpr (requires(J job, const Line& line, Out& out) { job.map(line, out); }) {
      return false;
    } else {
      return requires(J job, const Text& text, Out& out) { job.map(text, out); };
    }
  }

  static constexpr JobCode code() {
    JobCode code{.type_names = type_names,
                 .construct = construct,
                 .reads_rows = reads<Row>(),
                 .has_own_reduce = has_own_reduce() || HasFinishReduce<J, Gives> || HasPairLimit<J>,
                 .gives_text = std::is_same_v<Gives, Output>};
    if constexpr (kJoins) {
      code.reduce = join;
      code.keeps_partitioning = kReturnsValue && !HasFinishReduce<J, Gives>;
    } else if constexpr (kShuffles) {
      static_assert(!(HasTotalOrder<J> && HasPartition<J>), "kTotalOrder chooses the partition itself");
      static_assert(!(HasSortedValues<J> && HasCombine<J>), "combined values have no order to keep");
      static_assert(!(HasCombine<J> && kBorrows<typename J::Value>),
                    "a Value that is combined must own its text: use std::string");
      static_assert(!(HasPairLimit<J> && (HasCombine<J> || HasPartition<J>)),
                    "a job with a pair_limit can have no combine or partition");
      code.map = map;
      code.reduce = reduce;
      code.combines_in_table = CombinesInTable<J>;
      code.total_order = HasTotalOrder<J>;
      code.keeps_partitioning = (kReturnsValue || !has_own_reduce()) && !HasFinishReduce<J, Gives> &&
                                !HasTotalOrder<J> && !HasPartition<J> && !HasSortedValues<J> &&
                                !HasPairLimit<J>;
      if constexpr (HasCombine<J>) code.combined = combined;
      if constexpr (HasPairLimit<J>) code.pair_limit = pair_limit;
    } else {
      static_assert(!HasReduce<J>, "a job that reduces must name its Key and Value types");
      code.map = map_only;
    }
    if constexpr (kJoins || kShuffles) {
      if constexpr (kIsPrintable<typename Keyed::Key>) code.print_key = print_key;
    }
    return code;
  }

 private:
  static std::string_view type_names() { return __PRETTY_FUNCTION__; }

  template <class T>
  static T unpack_argument(const Argument& argument) {
    if constexpr (kIsA<T, Table>) {
      return T(argument.table);
    } else {
      return Packer().unpack<T>(argument.bytes);
    }
  }

  template <std::size_t... kAt>
  static J make_from(const Step& step, std::index_sequence<kAt...> /*positions*/) {
    if constexpr (std::is_aggregate_v<J> && sizeof...(kAt) > 0) {
      return J{unpack_argument<Arguments>(step.arguments[kAt])...};
    } else if constexpr (!std::is_aggregate_v<J> && std::is_constructible_v<J, Context&, Arguments...>) {
      return J(step.context, unpack_argument<Arguments>(step.arguments[kAt])...);
    } else {
      static_assert(std::is_constructible_v<J, Arguments...>,
                    "the job has no constructor for these arguments; a stream arrives as a formic::Table");
      return J(unpack_argument<Arguments>(step.arguments[kAt])...);
    }
  }
  static J make(const Step& step) { return make_from(step, std::index_sequence_for<Arguments...>()); }
  static void construct(const Step& step) { make(step); }
  static std::uint64_t pair_limit(const Step& step) { return make(step).pair_limit(); }

  static decltype(auto) open_target(const Step& step) {
    if constexpr (std::is_same_v<Gives, Output>) {
      return *step.target.text;
    } else {
      return Gives(step.target);
    }
  }

  template <class Out, class Key, class Value>
  [[gnu::always_inline]] static void map_pair(J& job, const Key& key, const Value& value, Out& out) {
    if constexpr (kShuffles && !HasMap<J, const Key, const Value, Out>) {
      static_assert(kTakes<typename J::Key, Key> && kTakes<typename J::Value, Value>,
                    "a job with no map must have the Key and Value of the stream that it consumes");
      out.emit(key, value);
    } else {
      static_assert(kStartsWith<Map, Key, Value> && HasMap<J, const Key, const Value, Out>,
                    "the job's map must take the Key and the Value of the stream that it consumes, and then "
                    "where it emits");
      job.map(key, value, out);
    }
  }

  template <class Out>
  struct Mapper final : PairConsumer<typename Input::Key, typename Input::Value> {
    Mapper(J& mapping, Out& emitter) : job(mapping), out(emitter) {}
    void take(const typename Input::Key& key, const typename Input::Value& value) override {
      map_pair(job, key, value, out);
    }

    J& job;
    Out& out;
  };

  /// Calls `on_chunk` as LineSource::for_each does.
  template <class Out, class OnChunk>
  [[gnu::always_inline]] static void map_all(const Step& step, J& job, Out& out, OnChunk on_chunk) {
    if constexpr (reads<Row>()) {
      step.rows->for_each(on_chunk, [&](const Row& row) { job.map(row, out); });
    } else if constexpr (reads<Lines>()) {
      step.lines->for_each_block(on_chunk, [&](const Lines& lines) { job.map(lines, out); });
    } else if constexpr (std::is_same_v<Input, Line>) {
      static_assert(
          requires(const Line& line) { job.map(line, out); },
          "a job that reads lines needs a map that takes a const formic::Line&, Lines& or Row&, and then "
          "where it emits");
      step.lines->for_each(on_chunk, [&](const Line& line) { job.map(line, out); });
    } else if (Mapper<Out> mapper(job, out); step.records == nullptr) {
      step.earlier_steps(static_cast<PairConsumer<typename Input::Key, typename Input::Value>*>(&mapper));
    } else {
      Packer keys;
      Packer values;
      while (const Record* record = step.records->next()) {
        mapper.take(keys.unpack<typename Input::Key>(record->key),
                    values.unpack<typename Input::Value>(record->value));
      }
    }
    if constexpr (HasFinishMap<J, Out>) job.finish_map(out);
  }

  static std::uint64_t map_only(const Step& step) {
    J job = make(step);
    auto&& out = open_target(step);
    map_all(step, job, out, [](std::string_view /*chunk*/) {});
    return 0;
  }

  static std::uint64_t map(const Step& step) {
    J job = make(step);
    Emitter<J> out(job, *step.target.shuffle);
    map_all(step, job, out, [&](std::string_view chunk) { out.table_.set_padded_text(chunk); });
    out.table_.finish();
    return out.count_;
  }

  static auto fold(Values<J>& values) {
    auto next = values.begin();
    typename J::Value total = *next;
    while (++next != values.end()) total = J::combine(std::move(total), *next);
    return total;
  }

  class Combined final : public RecordSource {
   public:
    explicit Combined(RecordSource& sorted) : groups_(sorted), values_(groups_) {}

    std::span<const Record> next_batch() override {
      if (!groups_.open()) return {};
      total_.emplace(fold(values_));
      record_ = {groups_.key(), packer_.pack(*total_)};
      return {&record_, 1};
    }

   private:
    Groups groups_;
    Values<J> values_;
    std::optional<typename J::Value> total_;  ///< `record_` may point into this.
    Packer packer_;
    Record record_;
  };
  static std::unique_ptr<RecordSource> combined(RecordSource& sorted) {
    return std::make_unique<Combined>(sorted);
  }

  static auto unpack_key(Packer& packer, std::string_view packed) {
    if constexpr (kShuffles && HasSortedValues<J>) {
      return packer.unpack_field<typename J::Key>(packed);
    } else {
      return packer.unpack<typename Keyed::Key>(packed);
    }
  }

  template <class Key, class Value>
  [[gnu::always_inline]] static void give(Gives& out, const Key& key, const Value& value) {
    if constexpr (std::is_same_v<Gives, Output>) {
      out.write(key, value);
    } else {
      out.emit(key, value);
    }
  }

  template <class Key, class... Each>
  [[gnu::always_inline]] static void call_reduce(J& job, Gives& out, const Key& key, Each&... values) {
    if constexpr (kReturnsValue) {
      out.emit(key, job.reduce(key, values...));
    } else {
      job.reduce(key, values..., out);
    }
  }

  /// Calls `reduce_key(key, values)` for each key.
  template <class ReduceKey>
  [[gnu::always_inline]] static void for_each_key(Groups& groups, ReduceKey reduce_key) {
    Values<J> values(groups);
    Packer packer;
    while (groups.open()) {
      const typename J::Key key = unpack_key(packer, groups.key());
      if constexpr (HasSortedValues<J>) groups.narrow(groups.key().size() - packer.unread_bytes());
      reduce_key(key, values);
      groups.close();
    }
  }

  [[gnu::always_inline]] static void pass_on(Groups& groups, Gives& out) {
    for_each_key(groups, [&](const typename J::Key& key, Values<J>& values) {
      if constexpr (HasCombine<J>) {
        give(out, key, fold(values));
      } else {
        for (const auto& value : values) give(out, key, value);
      }
    });
  }

  static std::uint64_t reduce(const Step& step) {
    Groups& groups = *step.groups[0];
    auto&& out = open_target(step);
    if constexpr (sizeof...(Arguments) > 0 && !has_own_reduce() && !HasFinishReduce<J, Gives>) {
      pass_on(groups, out);  // These tasks are not sent the job's arguments.
    } else {
      [[maybe_unused]] J job = make(step);
      if constexpr (has_own_reduce()) {
        for_each_key(groups, [&](const typename J::Key& key, Values<J>& values) {
          call_reduce(job, out, key, values);
        });
      } else {
        pass_on(groups, out);
      }
      if constexpr (HasFinishReduce<J, Gives>) job.finish_reduce(out);
    }
    return groups.count();
  }

  static std::uint64_t join(const Step& step) {
    using Left = Group<typename Input::Left>;
    using Right = Group<typename Input::Right>;
    static_assert(
        kStartsWith<Reduce, typename Input::Key, Left, Right> &&
            HasReduce<J, const typename Input::Key, Left, Right, Gives>,
        "a join's reduce must take the streams' Key, and then a formic::Group& of each stream's Value");
    J job = make(step);
    auto&& out = open_target(step);
    Groups& left = *step.groups[0];
    Groups& right = *step.groups[1];
    Left left_values(left, *step.rereaders[0]);
    Right right_values(right, *step.rereaders[1]);
    Packer packer;
    std::uint64_t key_count = 0;
    for (; left.has_record() || right.has_record(); ++key_count) {
      int order = left.has_record() ? -1 : 1;
      if (left.has_record() && right.has_record()) order = left.record().key.compare(right.record().key);
      left_values.start_key(order <= 0);
      right_values.start_key(order >= 0);
      call_reduce(job, out, unpack_key(packer, (order <= 0 ? left : right).key()), left_values, right_values);
      left.close();
      right.close();
    }
    if constexpr (HasFinishReduce<J, Gives>) job.finish_reduce(out);
    return key_count;
  }

  static void print_key(std::string_view packed, Output& out) {
    Packer packer;
    out.append(unpack_key(packer, packed));
  }
};

}  // namespace formic::detail
