// The record only keeps publishers from fencing one another for nothing. What keeps the log right is the fencing: one
// whose turn was taken from it cannot commit.
//
//   record := format, "busy" or "free", holder, serial
#include "connectors/kafka/log_turns.h"

#include <fmt/format.h>

#include "base/random.h"

namespace tailrace::kafka {
namespace {

using namespace std::chrono_literals;

constexpr auto renewal_period = 2s;
constexpr auto taken_for_dead_after = 10s;

}  // namespace

class Turns::Renewing final : public LogWriter {
public:
    explicit Renewing(Turns& turns) : turns_(turns), writer_(*turns.writer_) {}

    void append(std::string_view payload, bool ends_entry, Timestamp time) override {
        if (renewal_.due()) turns_.set(true);
        writer_.append(payload, ends_entry, time);
    }
    void sync() override { writer_.sync(); }
    [[nodiscard]] bool wants_restart_point() const override { return writer_.wants_restart_point(); }
    void add_restart_point(std::string_view state) override { writer_.add_restart_point(state); }

private:
    Turns& turns_;
    LogWriter& writer_;
    Interval renewal_{renewal_period};
};

std::string Turns::text(bool is_busy) {
    return fmt::format("1 {} {} {}", is_busy ? "busy" : "free", holder_, ++serial_);
}

bool Turns::acquire(const Interrupt& interrupt) {
    if (holder_.empty()) holder_ = random_hex(16);
    const std::unique_ptr<Commons::Watch> watch = board_.watch({key_});
    std::string seen;
    Clock::time_point seen_since;
    while (true) {
        bool is_ours = false;
        bool was_ours = false;
        board_.edit(key_, [&](Commons::Value& record) {
            if (std::exchange(seen, record.value_or("")) != seen) seen_since = Clock::now();
            was_ours = seen.contains(holder_);
            is_ours = was_ours || !seen.contains("busy") || Clock::now() - seen_since > taken_for_dead_after;
            if (is_ours) record = text(true);
        });
        if (is_ours) return was_ours;
        if (interrupt) interrupt();
        watch->wait(250ms, {});
    }
}

void Turns::set(bool is_busy) {
    board_.edit(key_, [&](Commons::Value& record) {
        if (record && record->contains(holder_)) record = text(is_busy);
    });
}

void Turns::take(const std::shared_ptr<LogTopic>& topic, const LocalLogOptions& options, const SharedLog::Turn& turn,
                 const Interrupt& interrupt) {
    std::unique_lock lock{mutex_, std::defer_lock};
    while (!lock.try_lock_for(interrupt_period)) {
        if (interrupt) interrupt();
    }
    if (!acquire(interrupt)) writer_.reset();
    const auto end_turn = [&] {
        if (writer_ && !writer_->is_settled()) writer_.reset();
        try {
            set(false);
        } catch (const Error&) {
            // The next one waits a little longer.
        }
    };
    try {
        if (!writer_) writer_ = std::make_unique<TopicWriter>(topic, options, std::stop_token{});
        Renewing writer{*this};
        turn(writer, topic->mark().restart.value_or(LogPoint{}).offset);
    } catch (...) {
        end_turn();
        throw;
    }
    end_turn();
}

}  // namespace tailrace::kafka
