#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <memory>
#include <mutex>
#include <thread>

#include "engine/grammar/grammar.h"
#include "engine/output/channel.h"

namespace cria {

/// Compiles grammars one after another, so that neither callers nor running requests wait for
/// them. The thread starts with the first. Destruction waits for the one in hand.
class GrammarThread {
 public:
  /// `mailbox` is told whenever a grammar is ready.
  GrammarThread(const tokenizer::Tokenizer& tokenizer, int vocab_size,
                std::shared_ptr<Mailbox> mailbox);

  /// Makes a channel for a job that has a grammar, which will find its matcher in the job.
  std::shared_ptr<Channel> open_channel(Job job);

 private:
  struct Task {
    std::weak_ptr<Channel> channel;
    std::promise<grammar::Matcher> matcher;
  };

  void work(const std::stop_token& stop);

  grammar::Compiler compiler_;
  std::shared_ptr<Mailbox> mailbox_;
  std::mutex mutex_;  // taken after the mailbox's
  std::condition_variable_any has_task_;
  std::deque<Task> tasks_;
  std::jthread thread_;
};

}  // namespace cria
