#pragma once

#include <memory>
#include <optional>

#include "control/catalog.h"
#include "control/lag_meter.h"
#include "pipeline/delivery.h"

namespace tailrace {

// One sink of a source that is being run.
struct SinkRun {
    SinkRecord record;  // As in the catalog.
    LagMeter lag;
    std::unique_ptr<Sink> sink;  // None if it is absent from this run, or dropped.
    bool is_checked = false;     // It has passed its survey, without which it must not start.
    bool is_dropped = false;
    SharedProgress progress;
    Guarded<DeliveryWishes> wishes;

    // Whether the log, and with `ack: sinks` the source, keep what it lacks.
    [[nodiscard]] bool counts() const { return !is_dropped && !record.detached; }
};

}  // namespace tailrace
