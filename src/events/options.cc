#include "events/options.h"

#include <algorithm>

#include "base/text.h"
#include "events/mysql_field.h"
#include "records/binary_text.h"
#include "records/transform.h"
#include "registry/registry.h"

namespace tailrace::events {
namespace {

using records::Properties;
using records::split_on;

std::vector<TypeOptions::Booleans> read_custom_converters(const Properties& all) {
    std::vector<TypeOptions::Booleans> rules;
    for (const std::string& name : all.list("converters")) {
        if (all.class_name(name + ".type") != "TinyIntOneToBooleanConverter")
            all.refuse("converters", "has one that is not supported", "Keep only a TinyIntOneToBooleanConverter.");
        rules.emplace_back(records::Pattern::list_at(all, name + ".selector"),
                           all.flag(name + ".length.checker", true));
    }
    return rules;
}

TypeOptions read_types(const Properties& all) {
    // The log has money as the C locale prints it, so another currency's would be out by a power of ten.
    all.expect_default("money.fraction.digits", "2");
    return {all.choice<TypeOptions::Decimals>("decimal.handling.mode", {"precise", "double", "string"}),
            all.choice<TypeOptions::Times>("time.precision.mode", {"adaptive", "adaptive_time_microseconds", "connect",
                                                                   "isostring", "microseconds", "nanoseconds"}),
            all.choice<TypeOptions::Binary>("binary.handling.mode", {"bytes", "base64", "base64-url-safe", "hex"}),
            all.choice<bool>("interval.handling.mode", {"numeric", "string"}),
            all.choice<bool>("hstore.handling.mode", {"json", "map"}),
            all.flag("include.unknown.datatypes", false),
            all.choice<int>("event.converting.failure.handling.mode", {"fail", "warn", "skip"}) > 0,
            all.find_any({"unavailable.value.placeholder", "toasted.value.placeholder"})
                .value_or("__debezium_unavailable_value"),
            all.choice<bool>("bigint.unsigned.handling.mode", {"long", "precise"}),
            read_custom_converters(all)};
}

Conversion read_conversion(const Properties& all, const std::string& side) {
    static const std::map<std::string, Conversion::Kind> kinds{
        {"org.apache.kafka.connect.json.JsonConverter", Conversion::Kind::json},
        {"io.confluent.connect.avro.AvroConverter", Conversion::Kind::avro},
        {"org.apache.kafka.connect.storage.StringConverter", Conversion::Kind::string},
        {"org.apache.kafka.connect.converters.ByteArrayConverter", Conversion::Kind::bytes},
        {"io.debezium.converters.BinaryDataConverter", Conversion::Kind::bytes},
        {"io.debezium.converters.ByteBufferConverter", Conversion::Kind::bytes}};
    const std::string key = side + ".converter";
    const std::string name = all.text(key, "JsonConverter");
    const auto kind = std::ranges::find_if(
        kinds, [&](const auto& each) { return each.first == name || each.first.ends_with("." + name); });
    if (kind == kinds.end())
        all.refuse(key, "is a converter that is not supported",
                   "Use JsonConverter, Confluent's AvroConverter, StringConverter or ByteArrayConverter.");
    Conversion conversion{kind->second};
    Properties its = all.under(key + ".");
    if (conversion.kind == Conversion::Kind::bytes) {
        its.expect_default("delegate.converter.type", "org.apache.kafka.connect.json.JsonConverter");
        its = its.under("delegate.converter.type.");
    }
    if (conversion.kind != Conversion::Kind::avro) {
        conversion.json = {its.flag("schemas.enable", true), its.choice<bool>("decimal.format", {"base64", "numeric"}),
                           its.flag("replace.null.with.default", false)};
        return conversion;
    }
    conversion.json.replaces_null = !its.flag("ignore.default.for.nullables", true);
    conversion.registry = its.text("schema.registry.url");
    if (!conversion.registry.empty())
        its.blaming("schema.registry.url", [&] { registry::check_address(conversion.registry); });
    static_cast<void>(its.choice<int>("basic.auth.credentials.source", {"URL", "USER_INFO"}));
    conversion.credentials =
        its.find_any({"basic.auth.user.info", "schema.registry.basic.auth.user.info"}).value_or("");
    conversion.may_register = its.flag("auto.register.schemas", true);
    its.expect_default("use.latest.version", "false");
    its.expect_default("connect.meta.data", "true");
    its.expect_default(side + ".subject.name.strategy", "io.confluent.kafka.serializers.subject.TopicNameStrategy");
    return conversion;
}

std::vector<Options::KeyColumns> read_key_columns(const Properties& all) {
    constexpr std::string_view key = "message.key.columns";
    std::vector<Options::KeyColumns> keys;
    for (const std::string& each : split_on(all.text(key), ';')) {
        const std::vector<std::string> parts = split_on(each, ':');
        if (parts.size() != 2)
            all.refuse(key, "is not a list of table:columns", "Write it as public.a:x,y;public.b:z.");
        all.blaming(key, [&] {
            keys.emplace_back(records::Pattern{parts[0], true});
            for (const std::string& column : split_on(parts[1], ',')) keys.back().columns.emplace_back(column, true);
        });
    }
    return keys;
}

std::string read_skipped(const Properties& all) {
    std::string letters;
    for (const std::string& each : split_on(all.text("skipped.operations", "t"), ',')) {
        if (each == "none") continue;
        if (each.size() != 1 || !std::string_view{"cudt"}.contains(each))
            all.refuse("skipped.operations", "names an unknown operation", "Give none, or some of c, u, d and t.");
        letters += each;
    }
    return letters;
}

// The short keys stand for some of Debezium's, which may still be given.
records::PropertyMap spelt_out(const Properties& own) {
    records::PropertyMap all = own.under("debezium.").take_all();
    enum class Format : std::uint8_t { json, json_with_schemas, avro, debezium };
    const auto format = own.choice<Format>("format", {"json", "json-with-schemas", "avro", "debezium"});
    const std::optional<std::string> registry = own.find("registry");
    if (registry && format != Format::avro)
        own.refuse("registry", "is for Avro", "Set format to avro, or leave it out.");
    if (registry) own.blaming("registry", [&] { registry::check_address(*registry); });
    for (const std::string side : {"key.converter", "value.converter"}) {
        if (all.contains(side)) continue;
        if (format == Format::avro) all[side] = "AvroConverter";
        if (format != Format::avro)
            all.try_emplace(side + ".schemas.enable", format == Format::json_with_schemas ? "true" : "false");
        if (registry) all.try_emplace(side + ".schema.registry.url", *registry);
    }
    all.try_emplace("extended.headers.enabled", "false");
    return all;
}

std::vector<std::string> read_signing_keys(const Properties& own) {
    constexpr std::string_view mark = "whsec_";
    constexpr std::size_t least_bytes = 16;
    std::vector<std::string> keys;
    for (const std::string& secret : split_on(records::replace_all(own.text("secret"), ",", " "), ' ')) {
        if (secret.starts_with("${"))
            own.refuse("secret", "holds a reference, which only a file can",
                       "Put the sink in a YAML file, or give the value.");
        keys.push_back(records::from_base64(secret.substr(secret.starts_with(mark) ? mark.size() : 0)).value_or(""));
        if (keys.back().size() < least_bytes)
            own.refuse("secret", "is not base64 of 16 bytes or more",
                       "Make one with: echo whsec_$(openssl rand -base64 32)");
    }
    return keys;
}

std::string filled(std::string text, const std::string& source, const TableName& table) {
    for (const auto& [name, part] :
         {std::pair{"{source}", source}, {"{schema}", table.schema}, {"{table}", table.table}})
        text = records::replace_all(text, name, records::valid_topic_name(part));
    return text;
}

}  // namespace

Options::Options(const Properties& debezium)
    : connector(debezium),
      types(read_types(debezium)),
      key(read_conversion(debezium, "key")),
      value(read_conversion(debezium, "value")),
      schema_names(records::adjustment_at(debezium, "schema.name.adjustment.mode")),
      field_names(debezium.flag("sanitize.field.names", false)
                      ? records::Adjustment::avro
                      : records::adjustment_at(debezium, "field.name.adjustment.mode")),
      prefix(debezium.find_any({"topic.prefix", "database.server.name"}).value_or("")),
      delimiter(debezium.text("topic.delimiter", ".")),
      transaction_topic(debezium.text("topic.transaction", "transaction")),
      heartbeat_prefix(
          debezium.find_any({"topic.heartbeat.prefix", "heartbeat.topics.prefix"}).value_or("__debezium-heartbeat")),
      heartbeat_topic(debezium.text("topic.heartbeat.name")),
      heartbeat(debezium.number("heartbeat.interval.ms", 0, 0, INT32_MAX)),
      skipped_operations(read_skipped(debezium)),
      sends_tombstones(debezium.flag("tombstones.on.delete", true)),
      sends_transactions(debezium.flag("provide.transaction.metadata", false)),
      sends_context(debezium.flag("extended.headers.enabled", true)),
      skips_unchanged_rows(debezium.flag("skip.messages.without.change", false)),
      included_messages(records::Pattern::list_at(debezium, "message.prefix.include.list")),
      excluded_messages(records::Pattern::list_at(debezium, "message.prefix.exclude.list")),
      included_columns(records::Pattern::list_at(debezium, "column.include.list")),
      key_columns(read_key_columns(debezium)),
      is_for_mariadb(debezium.class_name("connector.class") == "MariaDbConnector") {
    if (records::valid_topic_name(prefix) != prefix)
        debezium.refuse("topic.prefix", "cannot start a topic's name",
                        "Use letters, digits, dots, dashes and underscores.");
    debezium.expect_default("header.converter", "org.apache.kafka.connect.storage.SimpleHeaderConverter");
    const Properties creation = debezium.under("topic.creation.default.");
    partitions = static_cast<int>(creation.number("partitions", -1, -1, 100'000));
    replicas = static_cast<int>(creation.number("replication.factor", -1, -1, 100));
    topic_settings = creation.take_all();
    for (const char* taken : {"partitions", "replication.factor"}) topic_settings.erase(taken);
    const records::TransformChain checked{debezium};
}

Options Options::from(const records::PropertyMap& settings) {
    const Properties own{settings};
    const Properties debezium{spelt_out(own)};
    Options options{debezium};
    for (const std::string& unknown : debezium.unused()) {
        const std::optional<std::string> near = nearest(unknown, debezium.asked_for());
        debezium.refuse(unknown, "is not a key that has any effect here",
                        near ? "Did you mean " + *near + "?" : "Remove it.");
    }
    options.topic_template = own.text("topic");
    if (const std::string example = filled(options.topic_template, "s", {"s", "t"});
        records::valid_topic_name(example) != example)
        own.refuse("topic", "is not a name for topics",
                   "Use letters, digits, dots, dashes, underscores, {source}, {schema} and {table}.");
    options.fills_unchanged = !own.choice<bool>("unchanged", {"fill", "placeholder"});
    options.signing_keys = read_signing_keys(own);
    return options;
}

std::string Options::topic_of(const std::string& source, const TableName& table) const {
    const std::string usual = "{source}" + delimiter + "{schema}" + delimiter + "{table}";
    return records::valid_topic_name(
        filled(topic_template.empty() ? usual : topic_template, server_name(source), table));
}

// A short string is stored out of line only in a row of very many. MySQL can leave out a value of any size.
bool could_lack_values(const TableSchema& table) {
    constexpr std::size_t longest_inline_row = 2000;
    constexpr std::size_t bytes_per_character = 4;
    if (std::ranges::any_of(table.columns, is_from_mysql)) return true;
    std::size_t bytes = 64;
    for (const Column& column : table.columns) {
        const std::string_view type = column.source_type;
        const std::size_t open = type.find('(');
        const bool has_length = type.starts_with("character") && type.ends_with(')');
        const auto length =
            has_length ? parse_number<std::size_t>(type.substr(open + 1, type.size() - open - 2)) : std::nullopt;
        if (column.type.width() == 0 && !length) return true;
        bytes += (length ? *length * bytes_per_character : column.type.width()) + 16;
    }
    return bytes > longest_inline_row;
}

}  // namespace tailrace::events
