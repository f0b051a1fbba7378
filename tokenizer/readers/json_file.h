#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tokenizer/readers/json_tree.h"

namespace cria::tokenizer {

/// A value inside a JsonFile, which must outlive it. Asking for the wrong type throws a LoadError
/// that says where the value is.
class JsonValue {
 public:
  JsonValue(const JsonTree& tree, const JsonTree::Node& node) : tree_(&tree), node_(&node) {}

  /// A member that is null counts as absent. Of two with one key, the later counts.
  [[nodiscard]] std::optional<JsonValue> find(std::string_view key) const;
  [[nodiscard]] JsonValue at(std::string_view key) const;
  [[nodiscard]] bool flag(std::string_view key, bool when_absent) const;

  [[nodiscard]] bool is_object() const;
  [[nodiscard]] bool is_string() const;
  [[nodiscard]] std::string_view string() const;
  [[nodiscard]] bool boolean() const;
  [[nodiscard]] double number() const;
  /// An integer in [0, limit).
  [[nodiscard]] int32_t id(int32_t limit) const;
  [[nodiscard]] std::vector<JsonValue> elements() const;
  /// In the file's order, repeated keys included.
  [[nodiscard]] std::vector<std::pair<std::string_view, JsonValue>> members() const;

  /// Throws LoadError(damaged) with this value's place, then `complaint`.
  [[noreturn]] void reject(const std::string& complaint) const;

 private:
  void require(JsonTree::Kind kind, const char* complaint) const;
  template <class Visit>
  void for_each_child(const Visit& visit) const;

  const JsonTree* tree_;
  const JsonTree::Node* node_;
};

/// A parsed file. Its nesting is bounded, so readers may recurse.
class JsonFile {
 public:
  explicit JsonFile(const std::filesystem::path& path);

  [[nodiscard]] JsonValue root() const { return {tree_, tree_.nodes.front()}; }

 private:
  JsonTree tree_;
};

/// A file's text, with a number for each `Infinity`, which
/// Python writes for a setting such as `model_max_length`. Throws LoadError.
std::string read_json_text(const std::filesystem::path& path);

}  // namespace cria::tokenizer
