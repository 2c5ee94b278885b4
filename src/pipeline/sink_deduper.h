#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "pipeline/delivery.h"
#include "pipeline/shaped_session.h"
#include "state/seen_keys.h"

namespace tailrace {

// Takes the repeats out of what one session of a sink is given. It does nothing for a sink without `dedupe`.
class SinkDeduper {
public:
    // The session goes on at `from`.
    SinkDeduper(const DeliveryOptions& options, const ShapedSession& shaped, const SinkState& state, Offset from);

    // The batches of one frame, with their offsets set. None is left empty.
    void filter(std::vector<ChangeBatch>& batches, bool is_chunk);
    // The sink is about to be given all of the table's rows, or no more of them.
    void forget(TableId table, Offset offset);

    void before_commit();
    void after_durable_commit();

private:
    ChangeBatch without_repeats(const ChangeBatch& batch, const TableShape& shape, bool is_chunk);
    void warn_of_copy(const TableSchema& table);

    const std::string sink_;
    const ShapedSession& shaped_;
    std::optional<SeenKeys> keys_;
    std::set<TableId> warned_of_;
};

std::filesystem::path dedupe_folder(const Feed& feed, const std::string& sink);

// False without `dedupe`, and for a target's table that has only one row for each of its keys anyway.
bool can_have_repeats(const TableShape& shape, const TableSchema& table);

// The tables that lack a column of their `dedupe`. In a cluster, any `dedupe`.
Problems survey_dedupe(const Shapes& shapes, const Feed& feed, std::span<const SchemaPtr> tables);

// `what` is a table or a topic, and `columns` are those that it has.
Error lacks_dedupe_column(ErrorKind kind, std::string_view what, const std::string& column,
                          std::span<const std::string> columns, std::string_view otherwise);

}  // namespace tailrace
