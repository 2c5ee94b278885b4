#include "connectors/postgres/source_chunks.h"

namespace tailrace::postgres {
std::unique_ptr<ChunkReader> open_chunk_reader(const Address&, const SourceOptions&, std::stop_token) {
    return nullptr;
}
void check_condition(const Address&, const TableName&, const std::string&, const std::stop_token&) {}
}  // namespace tailrace::postgres
