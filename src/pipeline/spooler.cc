#include "pipeline/spooler.h"

#include "base/report.h"

namespace tailrace {
namespace {

using namespace std::chrono_literals;

constexpr auto spool_after = 3s;
constexpr auto idle_wait = 50ms;

template <typename Function>
void warning_on_failure(Function function) {
    try {
        function();
    } catch (const Stopped&) {
        return;
    } catch (const std::exception&) {
        const Error error = current_error();
        report::warning("the source keeps its history until the copy ends: " + error.message(), error.remedy());
    }
}

}  // namespace

void Spooler::tick() {
    if (Clock::now() - copy_began_ < spool_after || std::exchange(tried_, true)) return;
    warning_on_failure([&] { spool_ = session_.open_spool(from_); });
    if (!spool_) return;
    thread_ = std::jthread{[this](const std::stop_token& stop) {
        warning_on_failure([&] {
            while (!stop.stop_requested()) {
                if (spool_->read() != ChangeStream::Outcome::more) spool_->wait(idle_wait);
            }
            spool_->close();
        });
    }};
}

}  // namespace tailrace
