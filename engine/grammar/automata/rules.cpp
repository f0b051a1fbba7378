#include "engine/grammar/automata/rules.h"

#include <algorithm>

namespace cria::grammar {
namespace {

using Kind = Node::Kind;

constexpr size_t kMaxOperations = 50'000'000;
constexpr size_t kOperationsPerNode = 100;
constexpr int kMaxDepth = 8 * kMaxGroupDepth;  // so that readers of expressions may recurse

}  // namespace

Characters complement(Characters characters) {
  characters.emplace_back(0xD800, 0xDFFF);
  std::sort(characters.begin(), characters.end());
  Characters rest;
  char32_t next = 0;
  for (const auto& [first, last] : characters) {
    if (first > next) rest.emplace_back(next, first - 1);
    next = std::max<char32_t>(next, last + 1);
  }
  if (next <= kLastCharacter) rest.emplace_back(next, kLastCharacter);
  return rest;
}

Expression Rules::text(std::string bytes) { return add({.text = std::move(bytes)}); }

Expression Rules::characters(Characters characters) {
  return add(
      {.kind = Kind::characters, .characters = complement(complement(std::move(characters)))});
}

Expression Rules::sequence(std::vector<Expression> parts) {
  return parts.size() == 1 ? parts[0] : add({.kind = Kind::sequence, .parts = std::move(parts)});
}

Expression Rules::choice(std::vector<Expression> parts) {
  return parts.size() == 1 ? parts[0] : add({.kind = Kind::choice, .parts = std::move(parts)});
}

Expression Rules::repeat(Expression item, int min, int max) {
  return add({.kind = Kind::repeat, .parts = {item}, .min = min, .max = max});
}

Expression Rules::graph(std::vector<Expression> parts, std::vector<Link> links) {
  return add({.kind = Kind::graph, .parts = std::move(parts), .links = std::move(links)});
}

Expression Rules::both(Expression first, Expression second) {
  return add({.kind = Kind::both, .parts = {first, second}});
}

Expression Rules::except(Expression wanted, Expression unwanted) {
  return add({.kind = Kind::except, .parts = {wanted, unwanted}});
}

Expression Rules::declare(Rule rule) {
  rules_.push_back(std::move(rule));
  return add({.kind = Kind::rule, .rule = static_cast<int>(rules_.size()) - 1});
}

void Rules::spend(size_t operations) {
  operations_ += operations;
  if (operations_ > allowance_) throw AllowanceSpent();
  if (operations_ > kMaxOperations) {
    refuse("it is too complex: expanding it takes over {} million operations",
           kMaxOperations / 1'000'000);
  }
}

Expression Rules::add(Node node) {
  spend(kOperationsPerNode + node.text.size() + 4 * node.characters.size() + node.parts.size());
  for (const Expression part : node.parts) {
    node.depth = std::max(node.depth, nodes_[part].depth + 1);
  }
  if (node.depth > kMaxDepth) refuse("it nests deeper than {} expressions", kMaxDepth);
  nodes_.push_back(std::move(node));
  return static_cast<Expression>(nodes_.size()) - 1;
}

}  // namespace cria::grammar
