#include "tools/server/block_writer.h"

namespace cria::server {
namespace {

std::vector<Block> blocks_of(const Delta& delta) {
  std::vector<Block> blocks;
  if (!delta.reasoning.empty()) blocks.push_back({Block::Kind::reasoning, delta.reasoning});
  if (!delta.text.empty()) blocks.push_back({Block::Kind::text, delta.text});
  for (const ToolCall& call : delta.tool_calls) {
    blocks.push_back({Block::Kind::call, call.arguments, call.id, call.name});
  }
  return blocks;
}

}  // namespace

Json BlockWriter::whole(const Outcome& outcome) {
  const Result& result = outcome.results.front();
  const Choice& choice = result.choices.front();
  const std::vector<Block> blocks = blocks_of(as_delta(choice, 0));
  for (const Block& block : blocks) {
    const bool may_be_cut = &block == &blocks.back() && block.kind != Block::Kind::call;
    list(describe(block, may_be_cut && choice.finish_reason == FinishReason::length));
  }
  return reply(result);
}

std::vector<Json> BlockWriter::part(size_t, const Delta& delta) {
  std::vector<Json> events;
  for (const Block& more : blocks_of(delta)) {
    if (!current_ || current_->kind != more.kind) {
      close_current(false, events);
      current_ = Block{more.kind, "", more.call_id, more.name};
      open(*current_, events);
    }
    current_->text += more.text;
    extend(*current_, more.text, events);
    // A call comes whole, and a client may run it as soon as it closes.
    if (more.kind == Block::Kind::call) close_current(false, events);
  }
  return events;
}

std::vector<Json> BlockWriter::end(const Outcome& outcome) {
  const Result& result = outcome.results.front();
  std::vector<Json> events;
  close_current(result.choices.front().finish_reason == FinishReason::length, events);
  finish(result, events);
  return events;
}

void BlockWriter::list(const Json& described) {
  finished_.push(described);
  ++index_;
}

void BlockWriter::close_current(bool is_cut, std::vector<Json>& events) {
  if (!current_) return;
  const Json described = describe(*current_, is_cut);
  close(*current_, described, events);
  list(described);
  current_.reset();
}

}  // namespace cria::server
