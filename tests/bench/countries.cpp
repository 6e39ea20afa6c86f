// Joins two CSV tables and totals the orders by country:  formic run ./countries CUSTOMERS ORDERS -o OUT
// Every order is shuffled and joined, with no combiner before the join.
#include <formic/formic.h>

namespace {

using Id = std::int64_t;
using Cents = std::int64_t;
using Country = std::string_view;

struct Customers {
  using Key = Id;
  using Value = Country;
  void map(const formic::Row& row, formic::Emitter<Customers>& out) {
    out.emit(row.get<Id>("id"), row["country"]);
  }
};

struct Orders {
  using Key = Id;
  using Value = Cents;
  void map(const formic::Row& row, formic::Emitter<Orders>& out) {
    out.emit(row.get<Id>("customer"), row.get<Cents>("cents"));
  }
};

struct Match {
  void reduce(Id /*customer*/, formic::Group<Country>& countries, formic::Group<Cents>& orders,
              formic::Pairs<Country, Cents>& out) {
    for (const Country country : countries) {
      for (const Cents cents : orders) out.emit(country, cents);
    }
  }
};

struct Total {
  using Key = Country;
  using Value = Cents;
  static Value combine(Value left, Value right) { return left + right; }
};

}  // namespace

int main() {
  return formic::serve([](formic::Pipeline& p) {
    p.lines(0).then<Customers>().join<Match>(p.lines(1).then<Orders>()).then<Total>().write();
  });
}
