#include "engine/output/call_reader.h"

#include <utility>

#include "tokenizer/chat/tags.h"

namespace cria {
namespace {

/// Where `marker`, with any id for its `kIdMark`, starts if `text` ends with it.
std::optional<size_t> start_of_ending(std::string_view text, std::string_view marker) {
  size_t end = text.size();
  for (; !marker.empty(); marker.remove_suffix(1)) {
    const size_t before = end;
    if (marker.back() != chat::kIdMark) {
      if (end > 0 && text[end - 1] == marker.back()) --end;
    } else {
      while (end > 0 && chat::is_id_character(text[end - 1])) --end;
    }
    if (end == before) return std::nullopt;
  }
  return end;
}

/// A marker's leading white space may have been read with the value before it.
std::string_view without_leading_space(std::string_view marker) {
  return marker.substr(chat::Padded(marker).before.size());
}

}  // namespace

void CallReader::take(char byte, std::vector<WrittenCall>& calls) {
  if (is_over() || is_broken()) return;
  held_ += byte;
  if (place_ == Place::opener) {
    pass(syntax_->open, Place::name);
  } else if (place_ == Place::name) {
    read_name(calls);
  } else if (place_ == Place::object) {
    read_object();
    if (place_ == Place::after_value) read_after_value(calls);  // since `close` may be empty
  } else if (place_ == Place::key) {
    read_key();
  } else if (place_ == Place::value) {
    read_value();
  } else {
    read_after_value(calls);
  }
}

std::optional<std::string> CallReader::cut(std::string_view marker) {
  const std::optional<size_t> start = start_of_ending(held_, marker);
  if (!start) return std::nullopt;
  held_.resize(*start);
  return std::exchange(held_, {});
}

bool CallReader::pass(std::string_view marker, Place next) {
  const std::optional<std::string> skipped = cut(without_leading_space(marker));
  if (!skipped) return false;
  place_ = chat::Padded(*skipped).core.empty() ? next : Place::broken;
  return place_ == next;
}

void CallReader::read_name(std::vector<WrittenCall>& calls) {
  const auto ends_name = [&](const std::string& marker, Place next) {
    std::optional<std::string> name = cut(marker);
    if (!name) return false;
    call_.name = *std::move(name);
    place_ = next;
    return true;
  };
  if (!syntax_->parameters) {
    if (!ends_name(syntax_->after_name + '{', Place::object)) return;
    held_ = "{";
    depth_ = 1;
  } else if (!ends_name(syntax_->after_name, Place::key)) {
    const std::string& none = syntax_->parameters->none;
    if (ends_name(none + syntax_->close, Place::over) ||
        (!syntax_->next.empty() && ends_name(none + syntax_->next, Place::name))) {
      calls.push_back(std::exchange(call_, {}));
    }
  }
}

void CallReader::read_object() {
  const char byte = held_.back();
  const bool is_json = syntax_->quote.empty();
  const std::string_view quote = is_json ? std::string_view("\"") : syntax_->quote;
  const bool was_escaped = std::exchange(is_escaped_, is_json && byte == '\\' && !is_escaped_);
  if (!was_escaped && std::string_view(held_).substr(string_start_).ends_with(quote)) {
    string_start_ = string_start_ == 0 ? held_.size() : 0;
  }
  if (string_start_ != 0) return;
  if (byte == '{') ++depth_;
  if (byte != '}' || --depth_ > 0) return;
  call_.object = std::exchange(held_, {});
  place_ = Place::after_value;
}

void CallReader::read_key() {
  const chat::ParameterSyntax& syntax = *syntax_->parameters;
  std::optional<std::string> key = cut(syntax.before_string);
  std::optional<bool> is_string = key.has_value();
  if (!key) key = cut(syntax.before_other);
  if (!key) return;
  if (syntax.before_string == syntax.before_other) is_string.reset();
  call_.parameters.push_back({*std::move(key), "", is_string});
  place_ = Place::value;
}

void CallReader::read_value() {
  const chat::Padded closer(syntax_->parameters->after_value);
  std::optional<std::string> value = cut(closer.core);
  if (!value) return;
  if (value->ends_with(closer.before)) value->resize(value->size() - closer.before.size());
  call_.parameters.back().value = *std::move(value);
  place_ = Place::after_value;
}

void CallReader::read_after_value(std::vector<WrittenCall>& calls) {
  if (syntax_->parameters && pass(syntax_->parameters->next, Place::key)) return;
  if (pass(syntax_->close, Place::over) ||
      (!syntax_->next.empty() && pass(syntax_->next, Place::name))) {
    calls.push_back(std::exchange(call_, {}));
  }
}

}  // namespace cria
