#pragma once

#include "engine/grammar/schema/document.h"

namespace cria::grammar {

/// Matches the JSON that passes the schema, but with fixed white space and order of properties, and
/// with no keys that the schema does not ask for. It also matches some that only `Validator` can
/// reject, such as an object with a repeated key.
Expression read_json_schema(Rules& rules, SchemaDocument& document);

}  // namespace cria::grammar
