#pragma once

#include <functional>
#include <memory>

#include "connectors/postgres/source_slot.h"
#include "connectors/postgres/source_spool.h"
#include "connectors/postgres/source_tables.h"
#include "pipeline/source.h"

namespace tailrace::postgres {

// What a stream borrows from its session.
struct StreamContext {
    const Address& address;
    const SourceOptions& options;
    const Server& server;
    Connection& control;
    SourceTables& tables;
    Recorder& recorder;
    std::stop_token stop;
    unsigned& stall_restarts;  // See StallWatch.
    // Where the slot stands now. Throws unless it continues what has been recorded.
    std::function<Lsn()> checked_slot;
};

// The prefix of the logical messages that we write ourselves, which are not recorded.
inline constexpr std::string_view own_message_prefix = "tailrace";

// Plays `spool` first, if there is one, and discards it once the log has it all. An `until` of zero is never reached.
std::unique_ptr<ChangeStream> open_stream(StreamContext context, const std::optional<SpoolExtent>& spool, Lsn until);

}  // namespace tailrace::postgres
