#pragma once

#include <exception>
#include <new>

#include "cria/error.h"

namespace cria {

/// The exception being handled, as the one type that callers are promised.
inline Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {ErrorCode::out_of_memory, "out of host memory"};
  } catch (const std::exception& error) {
    return {ErrorCode::internal, error.what()};
  } catch (...) {
    return {ErrorCode::internal, "an exception of unknown type"};
  }
}

template <class Call>
auto throwing_only_errors(const Call& call) {
  try {
    return call();
  } catch (const std::exception&) {
    throw current_error();
  }
}

}  // namespace cria
