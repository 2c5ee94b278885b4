#pragma once

#include <map>
#include <string>
#include <vector>

#include "log/log.h"
#include "pipeline/sink.h"
#include "pipeline/source.h"

// Starts a log in place of one that was lost, from what that one left at its sinks. This needs no copy as long as the
// source was told only what every sink had.
namespace tailrace {

struct Inheritance {
    CaptureState state;  // What the new log will start with, for the source's survey.
    std::vector<Mark> marks;
};

// `sinks` is each one's Sink::predecessor(), by name. Nothing if none of them has got anywhere.
std::optional<Inheritance> inherit(const Source& source, const std::string& source_identity,
                                   const std::map<std::string, SinkState>& sinks);

// `log` must have no position yet.
void start_log(Log& log, const Inheritance& inheritance);

// For the capture loop, at the position of the first sink that is awaited.
void join_awaited_sink(Recorder& recorder);

}  // namespace tailrace
