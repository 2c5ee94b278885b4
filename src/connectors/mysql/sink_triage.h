#pragma once

#include "connectors/mysql/sink_apply.h"
#include "connectors/mysql/sink_definer.h"
#include "pipeline/triage.h"

namespace tailrace::mysql::target {

class SinkTriage final : public Triage {
public:
    SinkTriage(Writer& writer, DestinationOf destination_of, Parking& parking, ErrorPolicy policy)
        : Triage(parking), applier_(writer.connection, writer.server, std::move(destination_of)), policy_(policy) {}

    void apply(const Piece& piece);

protected:
    bool is_lenient(const Change& change) override;
    std::optional<Error> try_changes(std::span<const Change> changes, bool lenient, bool /*parks*/) override {
        return applier_.attempt(changes, lenient, Applier::Merging::where_unnoticed);
    }
    std::optional<Error> try_net_effect(std::span<const Change> changes, bool lenient) override {
        return applier_.attempt(changes, lenient, Applier::Merging::always);
    }
    void settle_refusal(const Numbered& refused, Error refusal, const Round& round) override;

private:
    Applier applier_;
    const ErrorPolicy policy_;
};

}  // namespace tailrace::mysql::target
