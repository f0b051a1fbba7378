#pragma once

// What the C functions of both libraries share.

#include <boost/json/fwd.hpp>

#include <string>
#include <string_view>

#include "cria/c_api.h"
#include "engine/base/error_json.h"
#include "engine/base/errors.h"

namespace cria {

/// For `cria_free`.
char* copy_out(const std::string& text);

template <class T>
T* required(T* pointer, const char* name) {
  if (pointer != nullptr) return pointer;
  throw Error(ErrorCode::invalid_request, std::string(name) + " is NULL");
}

/// Turns a failure into null, and JSON in `*error`. The request's `id` is read only then, so `call`
/// may fill it in. A thread that is being ended has to unwind through here, as Python's do at exit.
template <class Call>
auto guarded(char** error, const std::string& id, const Call& call) -> decltype(call()) {
  if (error != nullptr) *error = nullptr;
  try {
    try {
      return call();
    } catch (const std::exception&) {
      if (error != nullptr) *error = copy_out(write_error(current_error(), id));
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): no memory for the message
  }
  return nullptr;
}

/// A caller's callback for events, which may be null.
struct EventSink {
  cria_event_callback callback;
  void* user_data;

  /// Returns whether to go on.
  [[nodiscard]] bool offer(const boost::json::object& event) const;
  /// Throws `cancelled` if the caller has had enough.
  void tell(const boost::json::object& event) const;
  /// As `on_log`.
  void operator()(std::string_view notice) const;
};

}  // namespace cria
