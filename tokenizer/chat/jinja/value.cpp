#include "tokenizer/chat/jinja/value.h"

#include <array>

#include "engine/base/utf8.h"
#include "tokenizer/chat/jinja/strings.h"

namespace cria::chat {
namespace {

using enum Value::Kind;

/// A pointer that keeps nothing alive.
std::shared_ptr<const void> borrowed(const void* object) {
  return {std::shared_ptr<const void>(), object};
}

/// A dict's key as a string. Other kinds start with a byte that UTF-8 lacks, so they equal no
/// string. 1, 1.0 and true are one key, as in Python.
std::string spelling_of(const Value& key) {
  if (key.is(string)) return std::string(key.text().view());
  if (key.is_whole()) return "\xFF" + std::to_string(key.integer());
  if (key.is(real)) return "\xFF" + fmt::format("{}", key.real());
  if (key.is(none)) return "\xFFnone";
  if (key.is(undefined)) return "\xFF";
  throw unsupported(key.describe() + " as a dict's key");
}

}  // namespace

Value::Value(Text text) : kind_(string), contents_(std::make_shared<Text>(std::move(text))) {}

Value::Value(Items items, Kind kind) : kind_(kind) {
  require_room(items.size());
  for (const Value& item : items) enclose(item);
  contents_ = std::make_shared<Items>(std::move(items));
}

Value::Value(Dict dict) : kind_(Kind::dict) {
  for (const auto& [key, value] : dict.entries()) enclose(value);
  contents_ = std::make_shared<Dict>(std::move(dict));
}

Value::Value(Function function) : kind_(Kind::function) {
  enclose(function.self);
  contents_ = std::make_shared<Function>(std::move(function));
}

Value::Value(Dict* name_space) : kind_(Kind::name_space), contents_(borrowed(name_space)) {}
Value::Value(Loop* loop) : kind_(Kind::loop), contents_(borrowed(loop)) {}

Value Value::none() {
  Value value;
  value.kind_ = Kind::none;
  return value;
}

Value Value::no_content() {
  Value value = none();
  value.is_no_content_ = true;
  return value;
}

Value Value::long_number(double nearest, std::string spelling) {
  Value value(nearest);
  value.contents_ = std::make_shared<std::string>(std::move(spelling));
  return value;
}

Value Value::markup(Text text) {
  Value value(std::move(text));
  value.is_markup_ = true;
  return value;
}

Value Value::undefined(const std::string& name) {
  Value value;
  value.contents_ = borrowed(&name);
  return value;
}

// Bounds a value's nesting, since printing, comparing and destroying it all recurse.
void Value::enclose(const Value& inner) {
  nesting_ = std::max(nesting_, inner.nesting_ + 1);
  if (nesting_ > kMaxNesting) fail("a value nests deeper than {} levels", kMaxNesting);
}

std::string_view Value::spelling() const {
  if (!is(Kind::real) || !contents_) return {};
  return *static_cast<const std::string*>(contents_.get());
}

bool Value::is_long_integer() const {
  return !spelling().empty() && spelling().find_first_of(".eE") == std::string_view::npos;
}

bool Value::is_true() const {
  if (is(Kind::undefined) || is(Kind::none)) return false;
  if (is_number()) return real() != 0;
  if (is(string)) return text().size() > 0;
  if (is(Kind::dict)) return !dict().entries().empty();
  return is(generator) || !has_items() || !items().empty();
}

bool Value::is_same_object(const Value& other) const {
  return kind_ == other.kind_ && integer_ == other.integer_ && real_ == other.real_ &&
         contents_ == other.contents_;
}

void Value::require(bool holds, std::string_view expected) const {
  if (!holds) fail("expected {}, got {}", expected, describe());
}

int64_t Value::integer() const {
  require(is_whole(), "an integer");
  return integer_;
}

double Value::real() const {
  require(is_number(), "a number");
  return is_whole() ? static_cast<double>(integer_) : real_;
}

const Text& Value::text() const {
  require(is(string), "a string");
  return *static_cast<const Text*>(contents_.get());
}

const Items& Value::items() const {
  require(has_items(), "a list");
  return *static_cast<const Items*>(contents_.get());
}

const Dict& Value::dict() const {
  require(is(Kind::dict), "a dict");
  return *static_cast<const Dict*>(contents_.get());
}

Dict& Value::name_space() const {
  require(is(Kind::name_space), "a namespace");
  return *static_cast<Dict*>(const_cast<void*>(contents_.get()));
}

Loop& Value::loop() const {
  require(is(Kind::loop), "a loop");
  return *static_cast<Loop*>(const_cast<void*>(contents_.get()));
}

const Function& Value::function() const {
  require(is(Kind::function), "a function");
  return *static_cast<const Function*>(contents_.get());
}

std::string Value::describe() const {
  if (is(Kind::undefined) && contents_) {
    return "the undefined " + quote(*static_cast<const std::string*>(contents_.get()));
  }
  constexpr std::array kNames = {"an undefined value",
                                 "none",
                                 "a boolean",
                                 "an integer",
                                 "a float",
                                 "a string",
                                 "a list",
                                 "a tuple",
                                 "a range or a view of a dict",
                                 "a generator",
                                 "a dict",
                                 "a namespace",
                                 "a loop",
                                 "a function"};
  return kNames[static_cast<size_t>(kind_)];
}

size_t Value::own_bytes() const {
  constexpr size_t kAllocationBytes =
      128;  // a shared object or a map's node, with the heap's overhead
  if (contents_.use_count() != 1) return 0;
  size_t bytes = kAllocationBytes;
  if (is(string)) {
    bytes += text().footprint();
  } else if (has_items()) {
    for (const Value& item : items()) bytes += sizeof(Value) + item.own_bytes();
  } else if (is(Kind::dict)) {
    for (const auto& [key, value] : dict().entries()) {
      bytes += 2 * kAllocationBytes + (key.is(string) ? key.text().size() : 0) + value.own_bytes();
    }
  }
  return bytes;
}

const Value* Dict::find(std::string_view key) const {
  const auto place = places_.find(key);
  return place == places_.end() ? nullptr : &entries_[place->second].second;
}

const Value* Dict::find(const Value& key) const { return find(spelling_of(key)); }

void Dict::set(const Value& key, Value value) {
  const auto [place, is_new] = places_.emplace(spelling_of(key), entries_.size());
  if (is_new) entries_.emplace_back(key, Value());
  entries_[place->second].second = std::move(value);
}

Value iterate(const Value& value, Budget& budget) {
  if (value.has_items()) {
    budget.spend(value.items().size() * sizeof(Value));
    return value;
  }
  Items items;
  if (value.is(dict)) {
    for (const Dict::Entry& entry : value.dict().entries()) items.push_back(entry.first);
  } else if (value.is(string)) {
    const Text& text = value.text();
    const std::vector<size_t> starts = character_starts(text.view(), budget);
    require_room(starts.size() - 1);
    for (size_t i = 1; i < starts.size(); ++i) {
      items.emplace_back(text.slice(starts[i - 1], starts[i]));
    }
  } else if (!value.is(undefined)) {
    fail("cannot iterate over {}", value.describe());
  }
  Value listed(std::move(items));
  budget.spend(listed.own_bytes());
  return listed;
}

Items pairs_of(const Dict& dict) {
  Items pairs;
  for (const auto& [key, value] : dict.entries()) pairs.emplace_back(Items{key, value}, tuple);
  return pairs;
}

size_t length_of(const Value& value) {
  if (value.is(undefined)) return 0;
  if (value.is(string)) return count_characters(value.text().view());
  if (value.is(dict)) return value.dict().entries().size();
  if (!value.has_items() || value.is(generator)) fail("{} has no length", value.describe());
  return value.items().size();
}

void require_room(size_t items) {
  if (items > kMaxItems) fail("a list has more than {} items", kMaxItems);
}

}  // namespace cria::chat
