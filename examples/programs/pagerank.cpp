// formic run ./pagerank LINKS -o OUT [-D iterations=100] [-D tolerance=1e-4], where a link is `PAGE PAGE`.
#include <formic/formic.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

using Page = std::string_view;
using Targets = formic::Group<std::string>;  // One text, with a line for each target.
using Rank = formic::Group<double>;
struct Links {
  using Key = Page;
  using Value = std::string;
  void map(const formic::Line& line, formic::Emitter<Links>& out) {
    const std::size_t space = line.text().find_first_of(" \t");
    if (space == Page::npos) throw std::invalid_argument("a link must be two pages");
    out.emit(line.text().substr(0, space), Value(line.text().substr(space + 1)));
  }
  static Value combine(Value left, const Value& right) { return std::move(left) + '\n' + right; }
};
struct Start {  // Ranks start at 1. The links joined with themselves give each page once, with no shuffle.
  double reduce(Page /*page*/, Targets& /*links*/, Targets& /*the_same*/) { return 1; }
};
struct Spread {
  void reduce(Page /*page*/, Targets& links, Rank& rank, formic::Pairs<Page, double>& out) {
    for (const std::string& lines : links) {
      const double share = rank.front_or(1) / static_cast<double>(std::ranges::count(lines, '\n') + 1);
      for (const Page target : formic::Fields(lines, '\n')) out.emit(target, share);
    }
  }
};
struct Sum {
  using Key = Page;
  using Value = double;
  static Value combine(Value left, Value right) { return left + right; }
};
struct Update {
  formic::Counter moved;
  double tolerance;
  explicit Update(formic::Context& context)
      : moved(context.counter("moved")), tolerance(context.parameter<double>("tolerance", 1e-4)) {}
  double reduce(Page /*page*/, Rank& sum, Rank& old_rank) const {
    const double rank = 0.15 + 0.85 * sum.front_or(0);
    if (std::abs(rank - old_rank.front_or(1)) > tolerance) moved.add();
    return rank;
  }
};

int main() {
  return formic::serve([](formic::Pipeline& p) {
    const auto links = p.lines().then<Links>();
    auto ranks = links.join<Start>(links);
    for (auto left = p.parameter<unsigned>("iterations", 100); left > 0; --left) {
      ranks = links.join<Spread>(ranks).then<Sum>().join<Update>(ranks);
      if (ranks.counter("moved") == 0) break;
    }
    ranks.write();
  });
}
