#pragma once

#include <deque>
#include <optional>

#include "pipeline/capture_desk.h"
#include "pipeline/chunked_copy.h"

namespace tailrace {

// The requests that capture has taken from its desk. It outlives an attempt, so that a lost connection fails none.
class Errands {
public:
    explicit Errands(CaptureDesk* desk);
    Errands(const Errands&) = delete;
    Errands& operator=(const Errands&) = delete;
    // Fails those that are left.
    ~Errands();

    [[nodiscard]] bool any() const { return !open_.empty() || (desk_ != nullptr && desk_->has_errands()); }
    // Between transactions: answers those that can be. `settle_catalog` records what the stream does not show, and is
    // false while some of that has to wait for the stream.
    void serve(const CaptureParts& parts, const std::function<bool()>& settle_catalog);
    // After a gap, positions of the old history mean nothing.
    void forget_positions() {
        for (Open& each : open_) each.goal.reset();
    }

private:
    struct Open {
        CaptureDesk::Errand errand;
        std::optional<Position> goal;  // Of a catch-up.
    };

    CaptureDesk* desk_;
    std::deque<Open> open_;
};

}  // namespace tailrace
