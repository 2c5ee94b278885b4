#pragma once

#include <memory>
#include <thread>

#include "pipeline/source.h"

namespace tailrace {

// Lets the source's history move on during a long whole copy. A failure only means that the source keeps it instead.
class Spooler {
public:
    Spooler(SourceSession& session, Position from) : session_(session), from_(std::move(from)) {}

    // Call now and then, on the session's thread. Starts the spool once the copy has taken a while.
    void tick();

private:
    SourceSession& session_;
    const Position from_;
    const Clock::time_point copy_began_ = Clock::now();
    bool tried_ = false;
    std::unique_ptr<ChangeStream> spool_;
    std::jthread thread_;
};

}  // namespace tailrace
