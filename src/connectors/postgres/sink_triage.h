#pragma once

#include "connectors/postgres/sink_apply.h"
#include "connectors/postgres/sink_parking.h"

namespace tailrace::postgres {

// Decides what becomes of each change: it is applied, waits behind a parked one, or is refused. Inside the caller's
// transaction.
class Triage {
public:
    Triage(Connection& connection, Applier& applier, Parking& parking, ErrorPolicy policy)
        : connection_(connection), applier_(applier), parking_(parking), policy_(policy) {}

    void apply(const Piece& piece);
    void retry_parked();

private:
    struct Round {
        std::span<const Numbered> all;  // In order.
        bool parks = false;
        bool is_retry = false;
    };

    void record_written_keys(std::span<const Change> changes);
    void sift(std::span<const Numbered> changes, const Round& round);
    void settle_refusal(const Numbered& refused, Error refusal, const Round& round);
    bool evict_outdated(const Numbered& refused, const Round& round);
    void retry_net_effects();
    std::optional<Error> attempt(bool parks, const std::function<void()>& work);

    Connection& connection_;
    Applier& applier_;
    Parking& parking_;
    const ErrorPolicy policy_;
};

}  // namespace tailrace::postgres
