#include "connectors/mysql/sink_triage.h"

#include <functional>

namespace tailrace::mysql::target {

void SinkTriage::apply(const Piece& piece) {
    const bool parks = policy_ == ErrorPolicy::park;
    if (!parks && !meets_parked(piece)) {
        applier_.apply(piece);
        return;
    }
    sift(piece, parks);
    if (meets_parked(piece)) applier_.spare_from_leftovers(piece);
}

bool SinkTriage::is_lenient(const Change& change) {
    const Destination* to = applier_.destination(change);
    return to != nullptr && to->is_lenient;
}

void SinkTriage::settle_refusal(const Numbered& refused, Error refusal, const Round& round) {
    if (!round.parks || refused.change.op() == Op::truncate) throw std::move(refusal);
    park(refused, refusal, std::bind_front(&Destination::describe, applier_.destination(refused.change)));
}

}  // namespace tailrace::mysql::target
