#include "cria/wakeup.h"

#include "engine/base/errors.h"
#include "engine/output/channel.h"

namespace cria {

Wakeup::Wakeup() : ready_(throwing_only_errors([] { return std::make_shared<ReadyStreams>(); })) {}
Wakeup::Wakeup(Wakeup&& other) noexcept = default;
Wakeup& Wakeup::operator=(Wakeup&& other) noexcept = default;
Wakeup::~Wakeup() = default;

int Wakeup::descriptor() const { return ready_->descriptor(); }

void Wakeup::watch(Stream& stream, std::uint64_t tag) {
  throwing_only_errors([&] {
    stream.channel_->watch(std::make_shared<ReadyStreams::Watch>(ReadyStreams::Watch{ready_, tag}));
  });
}

std::vector<std::uint64_t> Wakeup::take() {
  return throwing_only_errors([&] { return ready_->take(); });
}

}  // namespace cria
