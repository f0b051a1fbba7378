#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>

#include "cria/engine.h"
#include "tools/server/message.h"

namespace cria::server {

/// What /metrics reports. Any thread may call any method.
class Metrics {
 public:
  enum class Ending { completed, cancelled, failed };

  Metrics(const Engine& engine, const EngineOptions& options)
      : engine_(engine), max_batch_(options.max_batch), max_queue_(options.max_queue) {}

  void count_response(int status);
  // A request counts as active once for each of its prompts.
  void count_start(int prompts);
  void count_first_token(Clock::duration wait);
  void count_end(int prompts, Ending ending, Clock::duration time);

  /// In Prometheus's text format.
  std::string report();

 private:
  struct Histogram {
    static constexpr std::array kSeconds{0.005, 0.01, 0.025, 0.05, 0.1,  0.25,  0.5,  1.0,
                                         2.5,   5.0,  10.0,  25.0, 60.0, 150.0, 600.0};
    std::array<int64_t, kSeconds.size() + 1> counts{};  // the last counts all longer times
    double sum = 0;

    void add(Clock::duration time);
    void write(std::string& out, const char* name, const char* help) const;
  };

  struct Sample {
    Clock::time_point time = Clock::now();
    int64_t tokens = 0;
  };

  double token_rate(int64_t tokens);

  const Engine& engine_;
  int max_batch_;
  int max_queue_;

  std::mutex mutex_;
  std::map<int, int64_t> responses_;  // by status
  int64_t active_ = 0;
  std::array<int64_t, 3> endings_{};
  Histogram to_first_token_;
  Histogram to_end_;
  Sample older_;
  Sample newer_;
};

}  // namespace cria::server
