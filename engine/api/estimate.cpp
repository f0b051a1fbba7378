#include "cria/estimate.h"

#include <fmt/format.h>

#include <utility>

#include "engine/backend/choose_dtype.h"
#include "engine/base/errors.h"
#include "engine/base/thread.h"
#include "engine/checkpoint/source.h"
#include "engine/runtime/device_setup.h"
#include "engine/runtime/memory_advice.h"
#include "engine/runtime/model_info.h"
#include "engine/runtime/opened_model.h"

namespace cria {
namespace {

Estimate estimate_source(Source& source, const EngineOptions& options) {
  const auto [checkpoint, text] = open_model(source, options);
  Estimate estimate{.model_context = checkpoint.model.max_context};
  try {
    DevicePlan plan = plan_setup(checkpoint, *text.tokenizer, options);
    if (plan.info.max_context < options.max_context) {
      throw Error(ErrorCode::out_of_memory,
                  fmt::format("the cache on {} has room for a context of {} tokens, not {}",
                              plan.info.device, plan.info.max_context, options.max_context));
    }
    estimate.info = std::move(plan.info);
    estimate.notices = std::move(plan.notices);
    estimate.fits = true;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::out_of_memory) throw;
    estimate.info =
        describe_model(checkpoint, {.dtype = likely_dtype(checkpoint.model, options.dtype),
                                    .eight_bit_cache = options.kv_dtype == "int8"});
    estimate.problem = with_advice(error, source, *text.tokenizer, options).what();
  }
  return estimate;
}

}  // namespace

Estimate estimate(const std::filesystem::path& model, const EngineOptions& options) {
  // Planning selects its thread's GPU and mode of capture.
  return throwing_only_errors(
      [&] { return on_own_thread([&] { return estimate_source(*open_source(model), options); }); });
}

}  // namespace cria
