#pragma once

#include <memory>

#include "connectors/postgres/address.h"
#include "connectors/postgres/source_tables.h"
#include "pipeline/source.h"

namespace tailrace::postgres {

struct StreamOptions {
    std::string source_name;
    Lsn slot_confirmed{};  // Where the slot stands.
    Lsn until{};           // None if zero.
    int server_version = 0;
    // How long the server may stay silent, though asked, before the connection counts as dead. It doubles each time
    // that it runs out, because a server is also silent while it works through a huge transaction of other tables.
    Clock::duration* patience = nullptr;
};

// The prefix of the logical messages that we write ourselves, which are not recorded.
inline constexpr std::string_view own_message_prefix = "tailrace";

std::unique_ptr<ChangeStream> open_stream(const Address& address, const StreamOptions& options, SourceTables& tables,
                                          Recorder& recorder, const std::stop_token& stop);

}  // namespace tailrace::postgres
