#pragma once

#include <deque>

#include "base/time.h"
#include "change/cursor.h"

namespace tailrace {

// How long the oldest entry that a sink lacks has been in the log, from samples of the log's end.
class LagMeter {
public:
    // `seconds_behind` is what the sink's lag was when the last process ended.
    LagMeter(Offset log_end, double seconds_behind, Clock::time_point now) {
        samples_.push_back(
            {log_end, now - std::chrono::round<Clock::duration>(std::chrono::duration<double>{seconds_behind})});
    }

    double seconds(Offset delivered, Offset log_end, Clock::time_point now) {
        // The further behind, the fewer samples: a sink that is away for a year costs a few thousand.
        if (samples_.empty() ||
            (log_end > samples_.back().end && (now - samples_.back().time) * 100 >= now - samples_.front().time)) {
            samples_.push_back({log_end, now});
        }
        while (!samples_.empty() && samples_.front().end <= delivered) samples_.pop_front();
        return samples_.empty() ? 0 : std::chrono::duration<double>(now - samples_.front().time).count();
    }

private:
    struct Sample {
        Offset end;
        Clock::time_point time;
    };

    std::deque<Sample> samples_;
};

}  // namespace tailrace
