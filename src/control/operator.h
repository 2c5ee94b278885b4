#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "control/data_directory.h"
#include "control/endpoint.h"
#include "pipeline/capture_desk.h"

namespace tailrace {

struct Order;

// A source as it was last run, with its references resolved.
struct SavedSource {
    std::string name;
    Endpoint endpoint;
    SourceOptions options;
    Feed feed;  // Without a lineage.
};

// A sink that is fed from several sources is one of these for each.
struct SavedSink {
    std::string name;
    Endpoint endpoint;
    SinkOptions options;
    SavedSource source;
};

// The one way for a command to act on a source. It hands the work to the process that runs in the data directory. If
// there is none, it runs the source and its sinks here, from their saved definitions, until the work is delivered.
//
// Every call throws an Error with a remedy if it cannot be done, and Stopped soon after `stop` fires.
class Operator {
public:
    Operator(DataDirectory directory, ResolveAddress resolve, std::stop_token stop);

    // Those of that name, or all if it is empty. An unknown name is a usage Error. Neither connects to anything.
    [[nodiscard]] std::vector<SavedSource> sources(const std::string& name = {}) const;
    [[nodiscard]] std::vector<SavedSink> sinks(const std::string& name = {}) const;
    // The source's tables, as of its log's end.
    [[nodiscard]] CaptureState state(const std::string& source) const;

    // Returns once the sink has committed all that the source had committed at the call, and has every table whole.
    // Fails if the sink, or one of its tables, is paused, and if the sink has failed, is detached or stays unreachable.
    void catch_up(const std::string& source, const std::string& sink);
    // Returns once the request is durable, or with `wait`, once its audience has committed the copies. A request of all
    // rows of all tables for a detached sink rejoins that sink.
    void copy(const std::string& source, const CopyRequest& request, bool wait);

    // Any order of control/order.h.
    void give(const Order& order);

private:
    const DataDirectory directory_;
    const ResolveAddress resolve_;
    const std::stop_token stop_;
};

}  // namespace tailrace
