#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <memory>
#include <mutex>
#include <thread>

#include "engine/grammar/grammar.h"
#include "engine/runtime/request_queue.h"

namespace cria {

/// Compiles grammars one after another, so that neither callers nor running requests wait for
/// them. The thread starts with the first grammar. The destructor waits for the one being compiled.
class GrammarThread {
 public:
  /// `queue` listens to the channels that it opens, and is woken whenever a grammar is ready.
  GrammarThread(const tokenizer::Tokenizer& tokenizer, int vocab_size,
                std::shared_ptr<RequestQueue> queue);

  /// Makes the channel for a job that has a grammar, and sees to it that `Job::matcher` gets ready.
  std::shared_ptr<Channel> open_channel(Job job);

 private:
  struct Task {
    std::weak_ptr<Channel> channel;
    std::promise<grammar::Matcher> matcher;
  };

  void work(const std::stop_token& stop);

  grammar::Compiler compiler_;
  std::shared_ptr<RequestQueue> queue_;
  std::mutex mutex_;  // taken after the queue's
  std::condition_variable_any has_task_;
  std::deque<Task> tasks_;
  std::jthread thread_;
};

}  // namespace cria
