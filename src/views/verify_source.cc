#include "views/verify_source.h"

#include "change/value_printer.h"
#include "pipeline/verify_scanned.h"
#include "topics/captured_versions.h"
#include "views/definition.h"
#include "views/position.h"

namespace tailrace::views {
namespace {

class LoggedViews final : public ScannedSource {
public:
    LoggedViews(std::shared_ptr<const Log> log, std::stop_token stop) : log_(std::move(log)), stop_(std::move(stop)) {}

    std::uint64_t open_rows(const SchemaPtr& schema) override {
        compared_ = schema;
        return 0;
    }

    Sees scan_rows(std::span<const KeyText> /*keys*/, const Receive& receive) override {
        const CaptureState state = CaptureState::read(*log_);
        const CapturedTable* table = state.find(compared_->id);
        if (table == nullptr || table->schema->version != compared_->version)
            throw Error{ErrorKind::passing, "the view has changed"};
        const captured::TableMoment moment{.log = log_,
                                           .source = source_name,
                                           .topic = table->schema->name.table,
                                           .end = state.offset,
                                           .schema = table->schema,
                                           .needs_copy = table->needs_copy,
                                           .edits = log_->edits()};
        captured::CurrentRows rows{std::make_shared<const captured::History>(captured::History::read(moment, stop_)),
                                   stop_};
        while (const std::optional<captured::CurrentBatch> batch = rows.next()) {
            for (const std::size_t row : batch->rows) receive(texts_of(*batch, row, *table->schema));
        }
        return [round = Standing::decode(state.position).round](const Transaction& transaction) {
            return Standing::decode(transaction.commit_position).round <= round;
        };
    }

private:
    const Texts& texts_of(const captured::CurrentBatch& batch, std::size_t row, const TableSchema& logged) {
        texts_.assign(compared_->columns.size(), std::nullopt);
        for (std::size_t i = 0; i < texts_.size(); ++i) {
            const Column& column = compared_->columns[i];
            const Cell cell = batch.cell(row, logged.index_of(column.id).value());
            if (cell.state == CellState::null) continue;
            room_.clear();
            write_text(room_, column.type, cell);
            texts_[i] = room_.view();
        }
        return texts_;
    }

    const std::shared_ptr<const Log> log_;
    const std::stop_token stop_;
    SchemaPtr compared_;
    Texts texts_;
    Buffer room_;
};

}  // namespace

std::unique_ptr<VerifySource> make_verify_source(const Site& site, const SourceOptions& /*options*/,
                                                 const std::stop_token& stop) {
    return std::make_unique<LoggedViews>(site.open_log(source_name), stop);
}

}  // namespace tailrace::views
