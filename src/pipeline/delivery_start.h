#pragma once

#include "pipeline/capture_state.h"
#include "pipeline/delivery.h"

namespace tailrace {

struct DeliveryStart {
    Checkpoint from;
    bool awaits_copies = false;  // It has joined the log, and may not have been told of every table yet.
    bool at_join = false;
};

// True if a sink that is new now had better get copies of its own than read the log from its start.
bool is_late_for(const Log& log);

struct StartInquiry {
    const Log& log;
    Sink& sink;
    const SinkState& state;
    const DeliveryOptions& options;
    Offset known_to_have{};  // How far this data directory has seen the sink get.
    bool late = false;
};

// Where a session goes on: at its checkpoint, at the log's start, or where it has joined. It may ask to join, and wait.
DeliveryStart find_start(const StartInquiry& inquiry, const std::stop_token& log_complete, const std::stop_token& stop);

}  // namespace tailrace
