#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/chat/reply_syntax.h"

namespace cria {

/// A call as the model wrote it.
struct WrittenCall {
  struct Parameter {
    std::string key;
    std::string value;
    std::optional<bool> is_string;  ///< Unset if the syntax does not tell.
  };

  std::string name;
  std::string object;  ///< With its braces, unless the syntax has parameters.
  std::vector<Parameter> parameters;
};

/// Reads one group of calls, from the first byte of its opener. It never looks ahead, so how the
/// bytes are cut into tokens makes no difference.
class CallReader {
 public:
  /// `syntax` must outlive the reader.
  explicit CallReader(const chat::CallSyntax& syntax) : syntax_(&syntax) {}

  /// Appends the call that `byte` completes, if any, to `calls`.
  void take(char byte, std::vector<WrittenCall>& calls);

  [[nodiscard]] bool is_over() const { return place_ == Place::over; }
  /// Whether the bytes have left the syntax. It then takes no notice of more.
  [[nodiscard]] bool is_broken() const { return place_ == Place::broken; }

 private:
  enum class Place { opener, name, object, key, value, after_value, over, broken };

  /// If `held_` ends with `marker`, this takes it all and returns what came before that.
  std::optional<std::string> cut(std::string_view marker);
  /// The same, for a marker before which there can only be white space. Moves on to `next`.
  bool pass(std::string_view marker, Place next);
  void read_name(std::vector<WrittenCall>& calls);
  void read_object();
  void read_key();
  void read_value();
  void read_after_value(std::vector<WrittenCall>& calls);

  const chat::CallSyntax* syntax_;
  Place place_ = Place::opener;
  std::string held_;  // since the last marker
  WrittenCall call_;

  // Within an object.
  int depth_ = 0;
  size_t string_start_ = 0;  // in `held_`, or 0 outside a string
  bool is_escaped_ = false;
};

}  // namespace cria
