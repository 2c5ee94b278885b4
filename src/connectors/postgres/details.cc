#include "connectors/postgres/details.h"

namespace tailrace::postgres {
std::vector<TableDetail> read_details(Connection&, std::span<const TableId>) { return {}; }
Problems create_details(Connection&, std::span<const TableDetail>, const std::map<TableId, TableName>&) { return {}; }
}  // namespace tailrace::postgres
