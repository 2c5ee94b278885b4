// The one place that names the connectors.
#include "cli/connectors.h"

#include "connectors/cassandra/source.h"
#include "connectors/cassandra/verify.h"
#include "connectors/duckdb/query.h"
#include "connectors/duckdb/sink.h"
#include "connectors/duckdb/verify.h"
#include "connectors/dynamodb/source.h"
#include "connectors/dynamodb/verify.h"
#include "connectors/iceberg/sink.h"
#include "connectors/iceberg/verify.h"
#include "connectors/kafka/sink.h"
#include "connectors/kafka/source.h"
#include "connectors/mysql/cutover.h"
#include "connectors/mysql/jdbc.h"
#include "connectors/mysql/sink.h"
#include "connectors/mysql/source.h"
#include "connectors/mysql/verify.h"
#include "connectors/nats/sink.h"
#include "connectors/parquet/sink.h"
#include "connectors/postgres/cutover.h"
#include "connectors/postgres/jdbc.h"
#include "connectors/postgres/sink.h"
#include "connectors/postgres/source.h"
#include "connectors/postgres/verify.h"
#include "connectors/sqlite/source.h"
#include "connectors/sqlite/verify.h"
#include "connectors/webhook/sink.h"

namespace tailrace::cli {
namespace {

Endpoint postgres_endpoint(const postgres::Address& address) {
    return {.secret_address = address.secret_text(),
            .label = address.label(),
            .database = address.database(),
            .make_source = std::bind_front(&postgres::make_source, address),
            .make_sink = std::bind_front(&postgres::make_sink, address),
            .make_verify_source = std::bind_front(&postgres::make_verify_source, address),
            .make_verify_target = std::bind_front(&postgres::make_verify_target, address),
            .make_cutover_source = std::bind_front(&postgres::make_cutover_source, address),
            .make_cutover_target = std::bind_front(&postgres::make_cutover_target, address),
            .local_paths = {std::from_range, address.files()},
            .finest_split = Share::By::key};
}

Endpoint mysql_endpoint(const mysql::Address& address) {
    return {.secret_address = address.secret_text,
            .label = address.label,
            .database = address.database,
            .make_source = std::bind_front(&mysql::make_source, address),
            .make_sink = std::bind_front(&mysql::make_sink, address),
            .make_verify_source = std::bind_front(&mysql::make_verify_source, address),
            .make_verify_target = std::bind_front(&mysql::make_verify_target, address),
            .make_cutover_source = std::bind_front(&mysql::make_cutover_source, address),
            .make_cutover_target = std::bind_front(&mysql::make_cutover_target, address),
            .local_paths = {std::from_range, address.files()},
            .finest_split = Share::By::table};
}

Endpoint cassandra_endpoint(const cassandra::Address& address) {
    return {.secret_address = address.secret_text,
            .label = address.label,
            .database = address.keyspace,
            .make_source = std::bind_front(&cassandra::make_source, address),
            .make_verify_source = std::bind_front(&cassandra::make_verify_source, address),
            .anchored_at = std::bind_front(&cassandra::Address::anchored_at, address),
            .local_paths = address.files()};
}

Endpoint duckdb_endpoint(const duckdb::Address& address) {
    return {.secret_address = address.label(),
            .label = address.label(),
            .database = address.database(),
            .make_sink = std::bind_front(&duckdb::make_sink, address),
            .make_verify_target = std::bind_front(&duckdb::make_verify_target, address),
            .query = std::bind_front(&duckdb::run_query, address),
            .anchored_at = std::bind_front(&duckdb::Address::anchored_at, address),
            .local_paths = {address.path()}};
}

Endpoint sqlite_endpoint(const sqlite::Address& address) {
    return {.secret_address = address.label(),
            .label = address.label(),
            .database = address.database(),
            .make_source = std::bind_front(&sqlite::make_source, address),
            .make_verify_source = std::bind_front(&sqlite::make_verify_source, address),
            .anchored_at = std::bind_front(&sqlite::Address::anchored_at, address),
            .local_paths = {address.path()}};
}

Endpoint dynamodb_endpoint(const std::string& text) {
    const dynamodb::Address address{text};
    return {.secret_address = text,
            .label = address.label,
            .database = "dynamodb",
            .make_source = std::bind_front(&dynamodb::make_source, address),
            .make_verify_source = std::bind_front(&dynamodb::make_verify_source, address)};
}

// A local folder's label is its kind, a colon and its whole path.
std::vector<std::filesystem::path> folder_in(const std::string& label) {
    const std::string place = label.substr(label.find(':') + 1);
    if (!place.starts_with('/') || place.starts_with("//")) return {};
    return {place};
}

Endpoint iceberg_endpoint(const iceberg::Address& address) {
    return {.secret_address = address.anchored_at({}),
            .label = address.label(),
            .database = address.name(),
            .make_sink = std::bind_front(&iceberg::make_sink, address),
            .make_verify_target = std::bind_front(&iceberg::make_verify_target, address),
            .anchored_at = std::bind_front(&iceberg::Address::anchored_at, address),
            .local_paths = folder_in(address.label())};
}

Endpoint parquet_endpoint(const parquet_log::Address& address) {
    return {.secret_address = address.anchored_at({}),
            .label = address.label(),
            .database = address.store().name(),
            .make_sink = std::bind_front(&parquet_log::make_sink, address),
            .anchored_at = std::bind_front(&parquet_log::Address::anchored_at, address),
            .is_changelog = true,
            .local_paths = folder_in(address.label())};
}

template <typename Address>
using MakeSink = std::unique_ptr<Sink> (*)(const Address&, const SinkOptions&);

// For a connector that is a sink and no more. `name` is the sink's, unless the user gives one.
template <typename Address>
Endpoint sink_endpoint(const std::string& text, const char* name, MakeSink<Address> make_sink) {
    const Address address{text};
    return {.secret_address = text,
            .label = address.label,
            .database = name,
            .make_sink = std::bind_front(make_sink, address)};
}

template <typename Address>
Endpoint event_endpoint(const std::string& text, const char* name, MakeSink<Address> make_sink) {
    Endpoint endpoint = sink_endpoint(text, name, make_sink);
    endpoint.sends_events = true;
    return endpoint;
}

Endpoint kafka_endpoint(const std::string& text) {
    Endpoint endpoint = event_endpoint(text, "kafka", &kafka::make_sink);
    const kafka::Address address{text};
    endpoint.make_source = std::bind_front(&kafka::make_source, address);
    for (const auto& [name, value] : address.client) {
        if (name.ends_with(".location")) endpoint.local_paths.emplace_back(value);
    }
    return endpoint;
}

// Only the scheme is shown, since the rest may hold a password.
[[noreturn]] void refuse_unknown(const std::string& address) {
    constexpr std::size_t longest_scheme = 20;
    const std::size_t end = address.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789+");
    const bool has_scheme = end > 0 && end <= longest_scheme && address.substr(end).starts_with("://");
    const std::string which = has_scheme ? "the address " + address.substr(0, end) + "://..." : "an address";
    throw Error{ErrorKind::usage, which + " is of a kind that tailrace does not know",
                "Write it as postgres://user@host:5432/database, mysql://user@host/database, sqlite:FILE, "
                "cassandra://host/keyspace, dynamodb://REGION, kafka://broker:9092, nats://host, https://host/path, "
                "FILE.duckdb, iceberg:FOLDER or parquet:FOLDER. A list of tables takes commas, not spaces."};
}

}  // namespace

Endpoint resolve_address(const std::string& address) {
    if (postgres::Address::recognises(address)) return postgres_endpoint(postgres::Address{address});
    if (postgres::is_jdbc_address(address))
        return postgres_endpoint(postgres::Address{postgres::from_jdbc_address(address)});
    if (mysql::Address::recognises(address)) return mysql_endpoint(mysql::Address{address});
    if (mysql::is_jdbc_address(address)) return mysql_endpoint(mysql::Address{mysql::from_jdbc_address(address)});
    if (cassandra::Address::recognises(address)) return cassandra_endpoint(cassandra::Address{address});
    if (kafka::Address::recognises(address)) return kafka_endpoint(address);
    if (dynamodb::Address::recognises(address)) return dynamodb_endpoint(address);
    if (nats::Address::recognises(address)) return event_endpoint(address, "nats", &nats::make_sink);
    if (webhook::Address::recognises(address)) return event_endpoint(address, "webhook", &webhook::make_sink);
    if (iceberg::Address::recognises(address)) return iceberg_endpoint(iceberg::Address{address});
    if (parquet_log::Address::recognises(address)) return parquet_endpoint(parquet_log::Address{address});
    if (sqlite::Address::recognises(address)) return sqlite_endpoint(sqlite::Address{address});
    if (duckdb::Address::recognises(address)) return duckdb_endpoint(duckdb::Address{address});
    refuse_unknown(address);
}

}  // namespace tailrace::cli
