#include "engine/backend/choose_dtype.h"

#include <algorithm>

#include "cria/error.h"
#include "engine/base/quote.h"

namespace cria {
namespace {

Dtype choose_dtype_given(const Model& model, std::string_view requested,
                         const std::function<bool()>& all_fit_f16) {
  // bf16 has too few bits for a code times its scale, so a GPU decodes them to f16.
  if (model.quantised() && requested == "bf16") {
    throw Error(ErrorCode::invalid_option, "quantised weights run with dtype f16, not bf16",
                "dtype");
  }
  if (requested == "bf16") return Dtype::bf16;
  if (requested == "f16" || (requested == "auto" && model.quantised())) {
    if (all_fit_f16()) return Dtype::f16;
    const std::string remedy = model.quantised() ? "run it unquantised, in bf16" : "use bf16";
    throw Error(ErrorCode::invalid_option, "dtype f16 cannot hold this model's weights; " + remedy,
                "dtype");
  }
  if (requested != "auto") {
    throw Error(ErrorCode::invalid_option,
                "dtype must be auto, bf16 or f16, got " + quote(requested), "dtype");
  }
  // The layers decide, since some checkpoints store the embedding in a wider type.
  const Tensor* first = std::visit([](const auto& block) { return block.matrices().front(); },
                                   model.layers.front().front());
  if (first->dtype == Dtype::bf16) return Dtype::bf16;
  return all_fit_f16() ? Dtype::f16 : Dtype::bf16;
}

}  // namespace

Dtype choose_dtype(const Model& model, std::string_view requested, const LoadProgress& progress) {
  return choose_dtype_given(model, requested, [&] {
    return std::ranges::all_of(model.matrices(), [&](const Tensor* matrix) {
      progress(0);
      return matrix->quantised || fits_f16(*matrix);
    });
  });
}

Dtype likely_dtype(const Model& model, std::string_view requested) {
  return choose_dtype_given(model, requested, [] { return true; });
}

}  // namespace cria
