#include "engine/grammar/determinizer.h"

#include <algorithm>
#include <array>
#include <map>

namespace cria::grammar {
namespace {

constexpr size_t kStepsPerPosition = 50;
constexpr int kStart = 0;
constexpr int kEnd = 1;

/// Thompson's construction. What is added between two positions never returns to the first or goes
/// on from the second, so alternatives can share both.
class Expander {
 public:
  Expander(Rules& rules, const Calls& calls) : rules_(rules), calls_(calls) {}

  Automaton expand(Expression expression) && {
    add(expression, kStart, kEnd);
    positions_[kEnd].is_final = true;
    return std::move(positions_);
  }

 private:
  void add(Expression expression, int from, int to) {
    const Node& node = rules_[expression];
    rules_.spend(1);
    switch (node.kind) {
      case Node::Kind::text:
        if (node.text.empty()) return skip(from, to);
        for (size_t i = 0; i < node.text.size(); ++i) {
          const int byte = static_cast<unsigned char>(node.text[i]);
          from = add_bytes(from, byte, byte, i + 1 == node.text.size() ? to : fresh());
        }
        return;
      case Node::Kind::characters:
        return add_characters(node.characters, from, to);
      case Node::Kind::sequence:
        for (const Expression part : node.parts) from = append(part, from);
        return skip(from, to);
      case Node::Kind::choice:
        for (const Expression part : node.parts) add(part, from, to);
        return;
      case Node::Kind::repeat:
        return add_repeat(node, from, to);
      case Node::Kind::members:
        return add_members(node, from, to);
      case Node::Kind::both:
      case Node::Kind::except:
        return add_product(node, from, to);
      case Node::Kind::rule:
        if (const int callee = calls_.for_rule(node); callee >= 0) {
          return link(from, {.kind = Edge::Kind::call, .callee = callee, .target = to});
        }
        return add(rules_.rule_of(expression).body, from, to);
    }
  }

  void add_repeat(const Node& node, int from, int to) {
    if (const int callee = calls_.for_repeat(node); callee >= 0) {
      return link(from, {Edge::Kind::counted, node.min, node.max, callee, to});
    }
    const auto separate = [&](int at) {
      return node.parts.size() > 1 ? append(node.parts[1], at) : at;
    };
    const int copies = node.max == kUnbounded ? std::max(node.min, 1) : node.max;
    for (int done = 0; done < copies; ++done) {
      if (done >= node.min) skip(from, to);
      const int entry = fresh();
      skip(done > 0 ? separate(from) : from, entry);
      from = append(node.parts[0], entry);
      if (node.max == kUnbounded && done + 1 == copies) skip(separate(from), entry);
    }
    skip(from, to);
  }

  /// Two lanes run past the members: one while none has been written, and one after.
  void add_members(const Node& node, int from, int to) {
    int after_some = fresh();
    for (size_t i = 0; i < node.is_optional.size(); ++i) {
      const int entry = fresh();
      skip(from, entry);
      add(node.parts.back(), after_some, entry);
      const int written = fresh();
      add(node.parts[i], entry, written);
      if (node.is_optional[i]) {
        skip(after_some, written);
      } else {
        from = fresh();
      }
      after_some = written;
    }
    skip(from, to);
    skip(after_some, to);
  }

  void add_product(const Node& node, int from, int to) {
    const auto never = [](const Node&) { return -1; };
    const Automaton first = determinize(rules_, node.parts[0], {never, never});
    Automaton second = determinize(rules_, node.parts[1], {never, never});
    const auto lost = static_cast<int>(second.size());
    second.emplace_back();
    const bool needs_second = node.kind == Node::Kind::both;

    std::map<std::pair<int, int>, int> known;
    std::vector<std::pair<int, int>> pending;
    const auto position_of = [&](int in_first, int in_second) {
      const auto [found, is_new] = known.try_emplace({in_first, in_second});
      if (is_new) {
        found->second = fresh();
        pending.push_back(found->first);
      }
      return found->second;
    };
    skip(from, position_of(0, 0));
    while (!pending.empty()) {
      const auto [in_first, in_second] = pending.back();
      pending.pop_back();
      const int at = position_of(in_first, in_second);
      if (first[in_first].is_final && second[in_second].is_final == needs_second) skip(at, to);
      for (const Edge& edge : first[in_first].edges) {
        int next = edge.low;
        const auto add_up_to = [&](int high, int target) {
          if (next <= high && (target != lost || !needs_second)) {
            add_bytes(at, next, high, position_of(edge.target, target));
          }
          next = std::max(next, high + 1);
        };
        rules_.spend(second[in_second].edges.size());
        for (const Edge& other : second[in_second].edges) {
          add_up_to(std::min(other.low - 1, edge.high), lost);
          add_up_to(std::min(other.high, edge.high), other.target);
        }
        add_up_to(edge.high, lost);
      }
    }
  }

  /// For each number of UTF-8 continuation bytes, the position that awaits any such, or 0.
  using Tails = std::array<int, 4>;

  void add_characters(const Characters& characters, int from, int to) {
    constexpr std::array<int, 5> kFirstOfSize{0, 0x80, 0x800, 0x10000, 0x110000};
    constexpr std::array<int, 4> kLeadBits{0, 0xC0, 0xE0, 0xF0};
    Tails tails{to};
    for (const auto& [first, last] : characters) {
      for (int tail = 0; tail < 4; ++tail) {
        const int low = std::max<int>(first, kFirstOfSize[tail]);
        const int high = std::min<int>(last, kFirstOfSize[tail + 1] - 1);
        if (low <= high) add_encodings(from, low, high, kLeadBits[tail], tail, tails);
      }
    }
  }

  /// Spells the numbers from `low` to `high` as a byte with `bits` set, and `tail` bytes more.
  void add_encodings(int from, int low, int high, int bits, int tail, Tails& tails) {
    const int rest = (1 << 6 * tail) - 1;
    int first = low >> 6 * tail;
    int last = high >> 6 * tail;
    const auto add_part = [&](int lead, int part_low, int part_high) {
      const int next = add_bytes(from, bits | lead, bits | lead, fresh());
      add_encodings(next, part_low, part_high, 0x80, tail - 1, tails);
    };
    if ((low & rest) != 0) {
      add_part(first, low & rest, first == last ? high & rest : rest);
      ++first;
    }
    if (first <= last && (high & rest) != rest) add_part(last--, 0, high & rest);
    if (first > last) return;
    for (int i = 1; i <= tail; ++i) {
      if (tails[i] != 0) continue;
      tails[i] = fresh();
      add_bytes(tails[i], 0x80, 0xBF, tails[i - 1]);
    }
    add_bytes(from, bits | first, bits | last, tails[tail]);
  }

  int append(Expression expression, int from) {
    const int to = fresh();
    add(expression, from, to);
    return to;
  }

  int add_bytes(int from, int low, int high, int to) {
    link(from, {.kind = Edge::Kind::bytes, .low = low, .high = high, .target = to});
    return to;
  }

  void skip(int from, int to) { link(from, {.target = to}); }

  void link(int from, const Edge& edge) {
    rules_.spend(8);
    positions_[from].edges.push_back(edge);
  }

  int fresh() {
    rules_.spend(kStepsPerPosition);
    positions_.emplace_back();
    return static_cast<int>(positions_.size()) - 1;
  }

  Rules& rules_;
  const Calls& calls_;
  Automaton positions_{2};
};

/// The subset construction.
class Determinizer {
 public:
  Determinizer(Rules& rules, Automaton source)
      : rules_(rules), source_(std::move(source)), last_visit_(source_.size()) {}

  Automaton run() && {
    position_of({kStart});
    Automaton result;
    while (result.size() < subsets_.size()) result.push_back(merge(*subsets_[result.size()]));
    return result;
  }

 private:
  using Subset = std::vector<int>;

  int position_of(Subset pending) {
    Subset subset;
    ++visit_;
    while (!pending.empty()) {
      const int at = pending.back();
      pending.pop_back();
      if (std::exchange(last_visit_[at], visit_) == visit_) continue;
      rules_.spend(2 + source_[at].edges.size());
      bool matters = source_[at].is_final;
      for (const Edge& edge : source_[at].edges) {
        if (edge.kind == Edge::Kind::empty) pending.push_back(edge.target);
        matters |= edge.kind != Edge::Kind::empty;
      }
      if (matters) subset.push_back(at);
    }
    std::sort(subset.begin(), subset.end());
    const auto [found, is_new] = known_.try_emplace(std::move(subset), subsets_.size());
    if (is_new) subsets_.push_back(&found->first);
    if (subsets_.size() > kMaxPositions) {
      refuse("it is too large: it expands to over {} positions", kMaxPositions);
    }
    return found->second;
  }

  Position merge(const Subset& subset) {
    Position merged;
    std::vector<Edge> ranges;
    std::vector<int> cuts;
    std::map<Edge, Subset> calls;
    for (const int at : subset) {
      merged.is_final |= source_[at].is_final;
      for (Edge edge : source_[at].edges) {
        if (edge.kind == Edge::Kind::bytes) {
          ranges.push_back(edge);
          cuts.insert(cuts.end(), {edge.low, edge.high + 1});
        } else if (edge.kind != Edge::Kind::empty) {
          const int target = std::exchange(edge.target, 0);
          calls[edge].push_back(target);
        }
      }
    }
    std::sort(cuts.begin(), cuts.end());
    cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());
    rules_.spend(kStepsPerPosition + cuts.size() * (8 + ranges.size() / 4));
    for (size_t i = 0; i + 1 < cuts.size(); ++i) {
      Subset targets;
      for (const Edge& range : ranges) {
        if (range.low <= cuts[i] && cuts[i] <= range.high) targets.push_back(range.target);
      }
      if (targets.empty()) continue;
      const int target = position_of(std::move(targets));
      std::vector<Edge>& edges = merged.edges;
      if (edges.empty() || edges.back().target != target || edges.back().high + 1 != cuts[i]) {
        edges.push_back({.kind = Edge::Kind::bytes, .low = cuts[i], .target = target});
      }
      edges.back().high = cuts[i + 1] - 1;
    }
    for (auto& [call, targets] : calls) {
      merged.edges.push_back(call);
      merged.edges.back().target = position_of(std::move(targets));
    }
    return merged;
  }

  Rules& rules_;
  Automaton source_;
  std::vector<int> last_visit_;
  int visit_ = 0;
  std::map<Subset, int> known_;
  std::vector<const Subset*> subsets_;  // of each position in the result
};

}  // namespace

Automaton determinize(Rules& rules, Expression expression, const Calls& calls) {
  return Determinizer(rules, Expander(rules, calls).expand(expression)).run();
}

}  // namespace cria::grammar
