#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tokenizer/chat/jinja/text.h"

namespace cria::chat {

class Dict;
class Value;
struct Call;
struct Function;
struct Loop;
struct Scope;
struct Statement;

using Items = std::vector<Value>;
using Builtin = Value (*)(const Call&);

/// A value as Python has it. Copies share their contents, which never change. The exceptions are
/// namespaces and loops; the renderer owns those, so no cycle of references can leak.
class Value {
 public:
  enum class Kind : uint8_t {
    undefined,
    none,
    boolean,
    integer,
    real,
    string,
    list,
    tuple,
    view,       ///< From `range`, or a dict's `keys`, `values` or `items`.
    generator,  ///< From a filter such as `map`. It is true even if empty, and has no length.
    dict,
    name_space,
    loop,
    function,
  };

  Value() = default;
  template <std::integral Integer>
  Value(Integer number)
      : kind_(std::same_as<Integer, bool> ? Kind::boolean : Kind::integer),
        integer_(static_cast<int64_t>(number)) {}
  Value(double number) : kind_(Kind::real), real_(number) {}
  Value(Text text);
  Value(Items items, Kind kind = Kind::list);
  Value(Dict dict);
  Value(Function function);
  explicit Value(Dict* name_space);
  explicit Value(Loop* loop);
  static Value none();
  /// The content of a message that has none. It is none, but prints as nothing, not as "None".
  static Value no_content();
  /// A number with more digits than 64 bits hold. It prints as it was written.
  static Value long_number(double nearest, std::string spelling);
  /// Jinja's `Markup`, from `safe` or `escape`: a string that escapes for HTML what is added to it.
  static Value markup(Text text);
  /// `name` is for messages, and must outlive the value.
  static Value undefined(const std::string& name);

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] bool is(Kind kind) const { return kind_ == kind; }
  [[nodiscard]] bool is_whole() const { return is(Kind::boolean) || is(Kind::integer); }
  [[nodiscard]] bool is_number() const { return is_whole() || is(Kind::real); }
  [[nodiscard]] bool has_items() const { return kind_ >= Kind::list && kind_ <= Kind::generator; }
  [[nodiscard]] bool is_markup() const { return is_markup_; }
  [[nodiscard]] bool is_no_content() const { return is_no_content_; }
  /// Empty unless this is a `long_number`.
  [[nodiscard]] std::string_view spelling() const;
  [[nodiscard]] bool is_long_integer() const;
  [[nodiscard]] bool is_true() const;
  [[nodiscard]] bool is_same_object(const Value& other) const;

  // Each of these throws if the value is of another kind.
  [[nodiscard]] int64_t integer() const;
  [[nodiscard]] double real() const;
  [[nodiscard]] const Text& text() const;
  [[nodiscard]] const Items& items() const;
  [[nodiscard]] const Dict& dict() const;
  [[nodiscard]] Dict& name_space() const;
  [[nodiscard]] Loop& loop() const;
  [[nodiscard]] const Function& function() const;

  /// For a message, such as "a list".
  [[nodiscard]] std::string describe() const;
  /// The memory that no other value shares: what the operation that made this one has taken.
  [[nodiscard]] size_t own_bytes() const;

 private:
  void require(bool holds, std::string_view expected) const;
  void enclose(const Value& inner);

  Kind kind_ = Kind::undefined;
  bool is_markup_ = false;
  bool is_no_content_ = false;
  int nesting_ = 0;
  int64_t integer_ = 0;
  double real_ = 0;
  std::shared_ptr<const void> contents_;
};

/// Keeps its keys in the order of their arrival.
class Dict {
 public:
  using Entry = std::pair<Value, Value>;

  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  [[nodiscard]] const Value* find(std::string_view key) const;
  [[nodiscard]] const Value* find(const Value& key) const;
  void set(const Value& key, Value value);
  void set(std::string_view key, Value value) { set(Text(key), std::move(value)); }

 private:
  std::vector<Entry> entries_;
  std::map<std::string, size_t, std::less<>> places_;
};

struct Function {
  std::string_view name;
  Builtin builtin = nullptr;
  Value self;  ///< Of a method.
  const Statement* macro = nullptr;
  std::weak_ptr<Scope> scope;  ///< Where the macro was defined.
};

/// The `loop` variable. As in Jinja, an item meets the loop's `if` only when it is needed, since
/// the condition may read what the body has done so far.
struct Loop {
  Items items;
  size_t index = 0;
  std::function<bool()> admit_next;  ///< Adds to `items` if it can. Unset once the loop has ended.

  bool has(size_t place) {
    while (items.size() <= place) {
      if (!admit_next || !admit_next()) return false;
    }
    return true;
  }
};

/// What a `for` would go through, as a value that `has_items`.
Value iterate(const Value& value, Budget& budget);

/// A dict's entries as tuples.
Items pairs_of(const Dict& dict);

size_t length_of(const Value& value);

/// Throws if a list could not hold so many.
void require_room(size_t items);

}  // namespace cria::chat
