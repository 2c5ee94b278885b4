#pragma once

#include <memory>

#include "log/local_log.h"
#include "log/mark.h"
#include "log/segment.h"

namespace tailrace::local_log {

std::filesystem::path lock_path(const std::filesystem::path& directory);

// Takes the write lock and recovers, as Log::open_writer() describes. `segments` and `mark` outlive the writer.
std::unique_ptr<LogWriter> recover_and_open_writer(const Segments& segments, DurableMark& mark,
                                                   const LocalLogOptions& options);

// Called only while its owner holds the write lock. Others may append between two turns.
class TurnWriter : public LogWriter {
public:
    // True if it has not failed, and all that it was given is durable.
    [[nodiscard]] virtual bool is_settled() const = 0;
    [[nodiscard]] virtual Offset segment() const = 0;
    // Starts a turn, when settled. False if the log must be recovered, by another writer.
    virtual bool resume() = 0;
    // Ends a failed turn: cuts off what it wrote past the mark, which recovery might keep. Recovery must follow.
    virtual void take_back() = 0;
};

// Starts a first turn.
std::unique_ptr<TurnWriter> recover_for_turns(const Segments& segments, DurableMark& mark,
                                              const LocalLogOptions& options);

// Whether something follows the mark: an append that is under way, or work for recovery.
bool has_leftovers(const Segments& segments, const Boundary& mark);

}  // namespace tailrace::local_log
