#include "connectors/postgres/lineage.h"

namespace tailrace::postgres {
Lineage read_lineage(Connection&, std::span<const SchemaPtr>) { return {}; }
}  // namespace tailrace::postgres
