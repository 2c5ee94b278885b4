#pragma once

#include <optional>
#include <string>

#include "connectors/postgres/source_slot.h"
#include "pipeline/capture_state.h"

// Decides whether a server and its slot continue the log. Postgres itself reports none of the gaps. No I/O.
namespace tailrace::postgres {

// Has error_code::history_gap.
Error history_gap(std::string message);

// True if the log is to start without a copy, and has yet to.
bool starts_without_copy(const CaptureState& state, const SourceOptions& options);
// True if the user has asked for that start to be at `slot`.
bool takes_over(const CaptureState& state, const std::optional<Slot>& slot, const SourceOptions& options);

// Why reading `slot` would not continue from `kept`, if it would not. `kept` is the log's position, or the end of the
// spool if that continues the log.
std::optional<Error> break_in_history(const CaptureState& state, const WalPosition& kept, const Server& server,
                                      const std::optional<Slot>& slot, const SourceOptions& options);

// Why a slot with this Slot::invalidation was invalidated, and the setting to look at.
std::string explain_invalidation(const std::string& reason);

}  // namespace tailrace::postgres
