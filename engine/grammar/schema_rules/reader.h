#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "engine/grammar/schema_rules/allowance.h"
#include "engine/grammar/schema_rules/key_types.h"
#include "engine/grammar/validation/validator.h"
#include "tokenizer/chat/reply_syntax.h"

namespace cria::grammar {

/// What checks the values of one schema, once masks have let them through.
struct SchemaCheck {
  std::shared_ptr<Validator> validator;
  KeyTypes key_types;  ///< Only for arguments that are written as parameters.
};

/// Reads schemas whose rules share their common parts.
class SchemaReader {
 public:
  /// With `calls`, the schemas are those of tools' arguments. It must outlive the reader.
  explicit SchemaReader(const chat::CallSyntax* calls = nullptr) : calls_(calls) {}

  void add(Rules& rules, std::string_view text);

  /// For each schema, rules that match every valid value in one layout, and some that only the
  /// validator rejects. It may be called again, with a smaller allowance.
  std::vector<Expression> write(Rules& rules, const Allowance& allowance);

  /// For rules that match nothing. Throws if a schema shows a likely cause.
  void refuse_crossed_counts() const;

  /// After the last `write`.
  std::vector<SchemaCheck> finish() &&;

 private:
  const chat::CallSyntax* calls_;
  std::vector<std::unique_ptr<const SchemaDocument>> documents_;
  std::vector<KeyTypes> key_types_;
  bool has_all_patterns_ = true;  // in the rules last written
};

}  // namespace cria::grammar
