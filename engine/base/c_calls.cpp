#include "engine/base/c_calls.h"

#include <boost/json/value.hpp>

#include <cstring>

#include "engine/base/json_writer.h"

namespace cria {

char* copy_out(const std::string& text) {
  char* copy = strdup(text.c_str());
  if (copy == nullptr) throw std::bad_alloc();
  return copy;
}

bool EventSink::offer(const boost::json::object& event) const {
  return callback == nullptr || callback(write_json(event).c_str(), user_data) == 0;
}

void EventSink::tell(const boost::json::object& event) const {
  if (!offer(event)) throw Error(ErrorCode::cancelled, "the call was cancelled");
}

void EventSink::operator()(std::string_view notice) const {
  boost::json::object event;
  event["log"] = notice;
  tell(event);
}

}  // namespace cria
