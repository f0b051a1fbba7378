#include "tokenizer/chat/markers.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <vector>

#include "tokenizer/chat/jinja/strings.h"
#include "tokenizer/chat/messages.h"
#include "tokenizer/chat/tags.h"
#include "tokenizer/readers/tokenizer_config.h"

namespace cria::chat {
namespace {

// Every prompt is searched for each marker.
constexpr size_t kMaxMarkers = 64;
// The most text between a message and a marker: room for a role or a few keys of JSON. A tag that
// is further away belongs to the template's prose, such as its instructions for tools.
constexpr size_t kMaxFillerBytes = 32;

std::string_view part_of(const Text& text, size_t begin, size_t end) {
  return text.view().substr(begin, end - begin);
}

std::vector<Range> tags_in(const Text& sample) {
  std::vector<Range> tags;
  for (size_t at = 0; at < sample.size(); ++at) {
    const size_t size = tag_size(sample.view().substr(at));
    if (size == 0 || !sample.slice(at, at + size).callers_ranges().empty()) continue;
    tags.push_back({at, at + size});
    at += size - 1;
  }
  return tags;
}

}  // namespace

void Markers::learn(const Text& sample, Kind kind) {
  std::vector<Range> messages;
  for (const Range& range : sample.callers_ranges()) {
    if (part_of(sample, range.begin, range.end) == kSampleText) messages.push_back(range);
  }
  const std::vector<Range> tags = tags_in(sample);
  // Walk outwards from each message, first over the tags after it, then over those before it.
  for (const Range& message : messages) {
    const auto after = std::ranges::lower_bound(tags, message.end, {}, &Range::begin);
    size_t filler = 0;
    size_t edge = message.end;
    for (auto tag = after; tag != tags.end(); ++tag) {
      filler += tag->begin - edge;
      if (filler > kMaxFillerBytes) break;
      edge = tag->end;
      add(part_of(sample, tag->begin, edge), part_of(sample, message.end, edge), kind);
    }
    filler = 0;
    edge = message.begin;
    for (auto tag = std::make_reverse_iterator(after); tag != tags.rend(); ++tag) {
      filler += edge - tag->end;
      if (filler > kMaxFillerBytes) break;
      edge = tag->begin;
      add(part_of(sample, edge, tag->end), part_of(sample, edge, message.begin), kind);
    }
  }
  // With no tags, as in "\n### Response:\n", the marker is all that stands between two messages.
  for (size_t i = 1; kind == Kind::turns && i < messages.size(); ++i) {
    const Text between = sample.slice(messages[i - 1].end, messages[i].begin);
    if (between.size() > kMaxTagBytes || !has_letter(between.view())) continue;
    if (!tags_in(between).empty()) continue;
    add(strip(between, Side::right, Value::none()).view(), between.view(), kind);
  }
}

void Markers::add(std::string_view marker, std::string_view context, Kind kind) {
  if (tokenizer::is_reasoning_tag(marker) || markers_.size() == kMaxMarkers) return;
  std::set<std::string>& contexts =
      markers_.try_emplace(std::string(marker), Marker{kind}).first->second.contexts;
  if (contexts.size() < kMaxMarkers) contexts.emplace(context);
}

void Markers::refuse_forgeries(const Text& prompt, const Messages& messages,
                               const tokenizer::Tokenizer& tokenizer) const {
  const auto is_ordinary = [&](const std::string& context) {
    return tokenizer.encode(context, false) == tokenizer.encode_plain(context);
  };
  for (const auto& [spelling, marker] : markers_) {
    Budget budget;
    std::optional<Author> forger;
    for (const size_t at : find_all(prompt.view(), spelling, -1, Side::left, budget)) {
      const Text found = prompt.slice(at, at + spelling.size());
      for (const Passage& passage : found.callers_ranges()) {
        // The template wrote this marker if the message gave it only white space.
        const Range visible = stripped(part_of(found, passage.begin, passage.end), Side::both);
        if (visible.begin == visible.end) continue;
        if (marker.kind == Kind::value
                ? messages.is_call(passage.author)
                : marker.kind == Kind::turns || !messages.is_trusted(passage.author)) {
          forger = passage.author;
        }
      }
      if (forger) break;
    }
    if (forger && std::ranges::any_of(marker.contexts, is_ordinary)) {
      fail("{} holds {}, which this model would take for a marker of its chat template",
           messages.name_of(*forger), quote(spelling));
    }
  }
}

}  // namespace cria::chat
