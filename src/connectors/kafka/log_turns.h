#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "connectors/kafka/cluster_board.h"
#include "connectors/kafka/log_writer.h"

namespace tailrace::kafka {

// Lets several workers append to one log, each in its turn. One for each such log in a process. Safe to call from any
// thread.
class Turns {
public:
    // `key` is the record that says whose turn it is.
    Turns(Board& board, std::string key) : board_(board), key_(std::move(key)) {}

    void take(const std::shared_ptr<LogTopic>& topic, const LocalLogOptions& options, const SharedLog::Turn& turn,
              const Interrupt& interrupt);

private:
    class Renewing;

    // True if the last turn was ours too.
    bool acquire(const Interrupt& interrupt);
    void set(bool is_busy);
    [[nodiscard]] std::string text(bool is_busy);

    Board& board_;
    const std::string key_;
    std::timed_mutex mutex_;  // Held for a turn.
    std::string holder_;
    std::uint64_t serial_ = 0;
    std::unique_ptr<TopicWriter> writer_;
};

}  // namespace tailrace::kafka
