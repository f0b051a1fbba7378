#pragma once

// Chat templates in the engine's terms: `Message`s in, tokens out, and failures as `Error`.

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "cria/tokenizer.h"
#include "tokenizer/tokenizer.h"

namespace cria {

/// A template that is absent or broken fails only when it is rendered.
std::shared_ptr<const chat::ChatTemplate> load_chat_template(const std::filesystem::path& folder);

/// A null `chat_template` is that of a model with none.
RenderedChat render_chat(const chat::ChatTemplate* chat_template,
                         const tokenizer::Tokenizer& tokenizer, std::span<const Message> messages,
                         std::string_view kwargs);

/// The spelling of the tokenizer's EOS, or nothing.
std::string chat_eos(const chat::ChatTemplate& chat_template);

/// Sets `messages`, `chat_template_kwargs` and `json_schema` from a request's valid JSON.
/// `JsonObject` cannot: it sorts keys, and their order shows in the prompt or the output.
void read_ordered_keys(std::string_view json, Request& request);

}  // namespace cria
