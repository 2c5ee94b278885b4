#include "connectors/kafka/source_decoder.h"

#include "records/properties.h"

namespace tailrace::kafka {

using records::Datum;
using records::refuse_record;
using records::Value;

RecordDecoder::RecordDecoder(const Address& address, const std::stop_token& stop)
    : infers_schemas_(address.infers_schemas),
      registry_(address.registry.empty() ? nullptr : registry::connect(address.registry, {}, stop)) {}

Value RecordDecoder::decode(std::optional<std::string_view> bytes, records::Arena& arena) {
    constexpr std::size_t prefix_bytes = 5;
    if (!bytes || bytes == "null") return {};
    if (bytes->starts_with('\0') && bytes->size() >= prefix_bytes) {
        if (!registry_)
            refuse_record("it is in Avro, and no registry is known",
                          "Give the address the parameter registry=http://host:8081.");
        const std::int32_t id = std::byteswap(load<std::int32_t>(bytes->data() + 1));
        if (!avro_.contains(id)) avro_.try_emplace(id, registry_->schema_of(id));
        return avro_.at(id).read(bytes->substr(prefix_bytes), arena);
    }
    if (!records::trimmed(*bytes).starts_with('{'))
        refuse_record("it is neither a JSON object nor Avro that starts with a zero and its schema's id",
                      "Check the connector's converters.");
    if (std::optional<Value> value = json_.read(*bytes, arena)) return *std::move(value);
    if (infers_schemas_) return json_.infer_rows(*bytes, arena);
    refuse_record("its JSON has no schema, without which a decimal or a time cannot be told from a string or a number",
                  "Have the connector send schemas. To take values as JSON has them, give the address the parameter "
                  "schemas=infer.");
}

bool is_change_envelope(const Value& value) {
    const auto has = [&](const char* name, records::Type type) {
        return value.field(name).schema && value.field(name).schema->type == type;
    };
    return !value.datum.is_null() && has("op", records::Type::string) && has("source", records::Type::structure);
}

std::optional<RowEvent> to_row_event(const Value& key, const Value& value) {
    if (value.datum.is_null()) return key.datum.is_null() ? std::nullopt : std::optional{RowEvent{Op::erase, key}};
    const std::string& name = value.schema->name;
    if (name.starts_with("io.debezium.connector.") || name.ends_with(".SchemaChangeValue")) return std::nullopt;
    if (!is_change_envelope(value)) {
        if (value.field("__deleted").datum == Datum::text("true") && !key.datum.is_null())
            return RowEvent{Op::erase, key};
        return RowEvent{key.datum.is_null() ? Op::insert : Op::update, key, {}, value};
    }
    static const std::map<std::string_view, Op> ops{
        {"r", Op::upsert}, {"c", Op::insert}, {"u", Op::update}, {"d", Op::erase}, {"t", Op::truncate}};
    const std::string_view letter = value.field("op").datum.as_text();
    if (letter == "m") return std::nullopt;
    RowEvent event{ops.contains(letter) ? ops.at(letter) : Op::read, key, value.field("before"), value.field("after"),
                   value.field("source")};
    if (event.op == Op::read || (event.op < Op::erase && event.after.datum.is_null()))
        refuse_record("its op is unknown, or it lacks its row", "Check what wrote it.");
    return event;
}

}  // namespace tailrace::kafka
