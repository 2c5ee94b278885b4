#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <vector>

#include "pipeline/capture.h"
#include "pipeline/delivery.h"

namespace tailrace {

struct PipelineSink {
    Sink* sink = nullptr;
    DeliveryOptions options;
    SharedProgress* progress = nullptr;
    bool held = false;  // It is not running for now, and that is no failure.
    // If set, it takes the place of deliver(), and has another process do that.
    std::function<bool(const DeliveryOptions&, SharedProgress&, const std::stop_token&)> elsewhere;
};

// One source, its log, and the sinks that it feeds.
struct Pipeline {
    Source* source = nullptr;
    Log* log = nullptr;
    CaptureOptions options;
    SharedProgress* progress = nullptr;
    std::vector<PipelineSink> sinks;
    bool held = false;            // Of capture, as of a sink.
    bool awaits_rejoins = false;  // A detached sink counts as held, since someone can bring it back.
};

enum class PipelineOutcome : std::uint8_t { finished, stopped, failed };

// True if only a rejoin can bring the sink back.
bool is_detached(const Progress& progress);

// Wakes the thread that looks after loops when one of them ends.
class Bell {
public:
    void ring();
    // Until the bell has rung, or it is time to look at the loops anyway.
    void wait();
    void wait_at_most(Clock::duration length);

private:
    std::mutex mutex_;
    std::condition_variable changed_;
    bool rung_ = false;
};

// Capture and each delivery of a pipeline, on threads that start and end one by one. A sink that fails stops alone.
// When capture ends by itself, the sinks first take what the log has. Driven by one thread at a time.
class PipelineLoops {
public:
    // Starts nothing. A loop reads its part of `pipeline` when it starts, and sinks come only through add_sink().
    PipelineLoops(const Pipeline& pipeline, Bell& bell);
    PipelineLoops(const PipelineLoops&) = delete;
    PipelineLoops& operator=(const PipelineLoops&) = delete;
    ~PipelineLoops();

    // Starts capture unless it is held, and each sink that is neither held nor failed. Capture must not be running.
    void start();
    void start_sink(std::size_t index);
    // For the one that has just been appended to the pipeline's. It is not started.
    void add_sink();
    // Each returns when the threads have ended.
    void halt_capture();
    void halt_sink(std::size_t index);
    void halt();

    [[nodiscard]] bool is_capturing() const;
    [[nodiscard]] bool is_delivering(std::size_t index) const;
    // Nothing while there is a point in going on. With every sink failed there is none, though capture still runs.
    [[nodiscard]] std::optional<PipelineOutcome> outcome() const;

private:
    class Loop;

    const Pipeline& pipeline_;
    Bell& bell_;
    std::stop_source log_complete_;
    std::unique_ptr<Loop> capture_;
    std::vector<std::unique_ptr<Loop>> deliveries_;
    bool halted_ = false;
};

}  // namespace tailrace
