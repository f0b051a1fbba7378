#include "engine/runtime/grammar_thread.h"

#include <utility>

namespace cria {

GrammarThread::GrammarThread(const tokenizer::Tokenizer& tokenizer, int vocab_size,
                             std::shared_ptr<RequestQueue> queue)
    : compiler_(tokenizer, vocab_size), queue_(std::move(queue)) {}

std::shared_ptr<Channel> GrammarThread::open_channel(Job job) {
  std::promise<grammar::Matcher> matcher;
  job.matcher = matcher.get_future();
  std::optional<grammar::Matcher> cached = compiler_.find(*job.grammar, job.cache_salt.text());
  auto channel = std::make_shared<Channel>(std::move(job), queue_);
  if (cached) {
    matcher.set_value(*std::move(cached));
    return channel;
  }
  const std::scoped_lock lock(mutex_);
  if (!thread_.joinable())
    thread_ = std::jthread([this](const std::stop_token& stop) { work(stop); });
  tasks_.push_back({channel, std::move(matcher)});
  has_task_.notify_one();
  return channel;
}

void GrammarThread::work(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    if (!has_task_.wait(lock, stop, [&] { return !tasks_.empty(); })) return;
    Task task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();

    const std::shared_ptr<Channel> channel = task.channel.lock();
    if (!channel || channel->abandoned()) continue;
    try {
      const Job& job = channel->job();
      task.matcher.set_value(compiler_.compile(*job.grammar, job.cache_salt.text()));
    } catch (const std::exception&) {
      task.matcher.set_exception(std::current_exception());
    }
    queue_->wake();
  }
}

}  // namespace cria
