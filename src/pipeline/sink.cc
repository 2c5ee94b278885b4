#include "pipeline/sink.h"

namespace tailrace {
namespace {

[[noreturn]] void cannot(const std::string& what) {
    throw Error{ErrorKind::needs_person, "this kind of sink cannot " + what, "Drop the sink, and add it again."};
}

}  // namespace

void SinkSession::adopt(const SchemaPtr& schema) {
    begin_copy(schema);
    finish_copy(schema);
}

void SinkSession::begin_chunks(const SchemaPtr& /*schema*/, bool /*all_rows*/) { cannot("take a copy in chunks"); }
void SinkSession::end_chunks(const SchemaPtr& /*schema*/, bool /*abandoned*/) { cannot("take a copy in chunks"); }
void SinkSession::hold(TableId /*table*/, std::optional<Offset> /*at*/) { cannot("pause one table"); }
std::map<TableId, SinkState::Table> SinkSession::take_over() { cannot("go on from another log"); }

void SinkSession::retire(const SchemaPtr& /*schema*/, Timestamp /*at*/, Retiring /*which*/) {
    cannot("keep deleted rows");
}

std::vector<std::optional<LiveVersion>> SinkSession::look_up(const SchemaPtr& /*schema*/,
                                                             std::span<const Row> /*rows*/) {
    cannot("keep a table's history");
}

std::optional<std::vector<std::string>> SinkSession::columns_of(const TableName& /*table*/) {
    cannot("list a table's columns");
}

Problems Sink::refusals(const std::vector<SchemaPtr>& tables) const {
    Problems problems = refused_options_;
    problems.append_range(abilities_.refusals(tables));
    return problems;
}

}  // namespace tailrace
