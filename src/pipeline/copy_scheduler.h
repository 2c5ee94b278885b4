#pragma once

#include <map>
#include <memory>

#include "pipeline/chunked_copy.h"

namespace tailrace {

// Works off the queue's chunked copies beside the stream, one at a time. A copy that fails holds up no other.
class CopyScheduler {
public:
    explicit CopyScheduler(const CaptureParts& parts);
    ~CopyScheduler();

    // Between transactions. Never waits. True if the catalog needs a look.
    bool step();
    // True if step() should be called again soon.
    [[nodiscard]] bool busy() const { return current_ != nullptr; }
    // True if a chunked copy is queued that is neither paused nor of a suspended table.
    [[nodiscard]] bool has_work() const;
    [[nodiscard]] Problems warnings() const;

private:
    struct Setback {
        Backoff backoff;
        Clock::time_point until;
        std::optional<Problem> warning;
    };

    [[nodiscard]] bool is_work(const CopyJob& job) const;
    [[nodiscard]] const CopyJob* choose() const;
    void make_way();
    void fail(CopyId id, const Error& error);
    void tap(const ChangeBatch& batch);
    void revisit(const Change& change);

    const CaptureParts& parts_;
    const std::unique_ptr<ChunkReader> printer_;  // Never connects.
    std::unique_ptr<ChunkedCopy> current_;
    std::map<CopyId, Setback> setbacks_;
    std::optional<std::uint64_t> chosen_at_;  // The recorder's table revision.
    Interval choose_again_;
};

}  // namespace tailrace
