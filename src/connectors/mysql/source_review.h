#pragma once

#include <optional>

#include "connectors/mysql/catalog.h"
#include "connectors/mysql/source_context.h"
#include "pipeline/capture_state.h"
#include "pipeline/problem.h"

// Which tables are captured, and what stands in the way.
namespace tailrace::mysql {

// A table that an online schema change fills, or has swapped out.
bool is_shadow(const TableName& name);
bool is_signal_table(const TableName& name, const SourceContext& context);
bool is_selected(const TableName& name, const SourceContext& context);
// A renamed table stays selected, unless its new name is excluded.
bool is_still_selected(const CapturedTable& table, const SourceContext& context);

// The selected tables and the known ones.
Catalog read_tables_of_interest(const CaptureState& state, const SourceContext& context);

// Why a selected table is not admitted. With a warning it is passed over, and otherwise refused.
std::optional<Problem> obstacle_to(const TableName& name, const CatalogTable& table, const SourceContext& context);
// A column that was concealed and would now go out in the clear, or one in the key that is to be concealed.
std::optional<Problem> concealment_problem(const TableSchema* before, const TableSchema& after,
                                           const SourceContext& context);

// A concealed column has gone and one in the clear has come, where that may have been a rename.
std::optional<Problem> stand_in_problem(const TableSchema& before, const Layout& layout, const TableSchema& after,
                                        const SourceContext& context);

// Every finding about the tables, the patterns and the masks. Adds the tables that would be captured to `tables`.
Problems review_tables(const CaptureState& state, const SourceContext& context, std::vector<SchemaPtr>& tables);

// The same in every log of the source, for a table that it starts with. `salt` tells later ones of that name apart.
TableId id_for(const TableName& name, std::string_view salt);

}  // namespace tailrace::mysql
