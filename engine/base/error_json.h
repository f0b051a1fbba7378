#pragma once

#include <boost/json/fwd.hpp>

#include <string>
#include <string_view>

#include "cria/error.h"

namespace cria {

/// The object under the key "error".
boost::json::object to_object(const Error& error);
/// One line, with `id` first and spelled as it is. That is JSON text, or empty. `object` is not
/// empty.
std::string write_with_id(std::string_view id, boost::json::object object);
std::string write_error(const Error& error, std::string_view id);

}  // namespace cria
