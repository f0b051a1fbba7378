#pragma once

// A request's "id" goes back to the caller as it was spelled: 1.10 stays 1.10. A parsed document
// has lost that spelling, so these work on the text, which a `JsonDocument` must have accepted.

#include <string>
#include <string_view>

namespace cria::json {

std::string without_white_space(std::string_view json);

/// The text of the object's "id", without white space, or nothing.
std::string id_as_written(std::string_view object);

}  // namespace cria::json
