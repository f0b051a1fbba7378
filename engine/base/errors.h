#pragma once

#include <exception>
#include <new>
#include <string>
#include <string_view>

#include "cria/error.h"
#include "engine/base/floating_point.h"

namespace cria {

/// The same error with `place`, such as a file's name, in front of its message.
inline Error with_place(std::string_view place, const Error& error) {
  return {error.code(), std::string(place) + ": " + error.what(), error.parameter(),
          error.context_overflow()};
}

/// The `std::exception` being handled, as the one type that callers are promised.
inline Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {ErrorCode::out_of_memory, "out of host memory"};
  } catch (const std::exception& error) {
    return {ErrorCode::internal, error.what()};
  }
}

/// For a public function. What is not a `std::exception` passes, such as the unwinding by which
/// `pthread_exit` and `pthread_cancel` end a thread. The host's floating-point state is set aside.
template <class Call>
auto throwing_only_errors(const Call& call) {
  const DefaultFloatingPoint floating_point;
  try {
    return call();
  } catch (const std::exception&) {
    throw current_error();
  }
}

}  // namespace cria
