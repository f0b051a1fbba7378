#pragma once

#include "tools/server/route.h"

/// What OpenAI's routes, under /v1/, have in common.
namespace cria::server::openai {

/// What a reply, and each event of a stream, has around its choices.
struct Envelope {
  Json id;
  std::string model;
  std::chrono::system_clock::time_point created = std::chrono::system_clock::now();
  bool streams_usage = false;

  // `kind` is the value of the key `object`.
  [[nodiscard]] Json around(const char* kind, const Json& choices) const;
  /// An event of a stream.
  [[nodiscard]] Json chunk(const char* kind, const Json& choice) const;
  [[nodiscard]] Json with_usage(const char* kind, const Json& choices,
                                const Outcome& outcome) const;
};

/// Reads the keys that completions and chats share, and all that the route has left, into `task`.
Envelope read_shared(Fields& fields, const Model& model, const char* id_prefix, Task& task);

/// `output` goes under `key`. `ending` says whether and how the choice ends here.
Json choice_json(size_t index, const char* key, const Json& output, const Json& logprobs,
                 const Delta& ending);

inline int64_t unix_time(std::chrono::system_clock::time_point time) {
  return std::chrono::system_clock::to_time_t(time);
}

}  // namespace cria::server::openai
