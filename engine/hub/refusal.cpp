#include "engine/hub/refusal.h"

#include <fmt/format.h>

#include "cria/hub.h"

namespace cria::hub {
namespace {

/// Such as "Invalid credentials in Authorization header", or that the token has expired. The code
/// that comes with these may be RepoNotFound.
bool blames_token(const Reply& reply) {
  const auto says = [&](const char* word) {
    return reply.error_message.find(word) != std::string::npos;
  };
  return reply.status == 401 && (says("credentials") || says("token") || says("Token"));
}

Error interpret_refusal(const Reply& reply, const Subject& subject, const Settings& settings) {
  const auto& [repository, revision, file] = subject;
  const std::string& endpoint = settings.endpoint;
  const bool has_token = !settings.token.empty();
  if (has_token && blames_token(reply)) {
    return {ErrorCode::download,
            fmt::format("{} does not accept the token in {}; replace it, or for a public model set "
                        "HF_HUB_DISABLE_IMPLICIT_TOKEN=1",
                        endpoint, settings.token_source)};
  }
  const std::string token_advice =
      has_token ? "check that your token (HF_TOKEN) may read it" : "set HF_TOKEN to your token";
  if (reply.error_code == "GatedRepo") {
    return {ErrorCode::download, fmt::format("{0} is gated: ask for access at {1}/{0}, and {2}",
                                             repository, endpoint, token_advice)};
  }
  if (reply.error_code == "RevisionNotFound") {
    return {ErrorCode::not_found,
            fmt::format("{} has no branch, tag or commit {:?}", repository, revision), "revision"};
  }
  if (reply.error_code == "EntryNotFound") {
    return {ErrorCode::not_found,
            fmt::format("{} has no {}; choose a repository in the transformers format", repository,
                        file)};
  }
  // The Hub answers 401 for missing repositories too, so as not to reveal private ones.
  if (reply.status == 401 || reply.status == 404) {
    // A mirror may not say which of the two it lacks.
    const std::string other_cause =
        revision == Options().revision ? "" : fmt::format(", or has no revision {:?}", revision);
    return {
        ErrorCode::not_found,
        fmt::format("{} is neither a folder nor a model at {}{}: check the spelling, or if it is "
                    "private, {}",
                    repository, endpoint, other_cause, token_advice)};
  }
  std::string advice;
  if (reply.wait.count() > 0) {
    advice = fmt::format("; try again in {} s", reply.wait.count());
  } else if (reply.is_transient) {
    advice = "; try again later";
  } else if (reply.status == 403 && reply.error_message.empty()) {
    advice = "; check the spelling, or " + token_advice;
  }
  return {ErrorCode::download, fmt::format("{} answered HTTP {} for {} of {}{}", endpoint,
                                           reply.status, file, repository, advice)};
}

}  // namespace

Error describe_failure(const Reply& reply, const Subject& subject, const Settings& settings) {
  constexpr std::size_t kLongestMessage = 500;
  if (!reply.failure.empty()) {
    return {ErrorCode::download,
            fmt::format("cannot download {} of {} from {} ({}); check the connection and run again "
                        "to resume",
                        subject.file, subject.repository, settings.endpoint, reply.failure)};
  }
  Error error = interpret_refusal(reply, subject, settings);
  if (reply.error_message.empty()) return error;
  return {error.code(),
          fmt::format("{} (the Hub says {:?})", error.what(),
                      reply.error_message.substr(0, kLongestMessage)),
          error.parameter()};
}

}  // namespace cria::hub
