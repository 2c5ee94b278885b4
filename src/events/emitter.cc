#include "events/emitter.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/random.h"
#include "base/text.h"
#include "change/reduce.h"
#include "change/rewrite.h"
#include "pipeline/shape_rows.h"
#include "records/java.h"

namespace tailrace::events {
namespace {

using records::Datum;
using records::nullable;
using records::required;
using records::SchemaRef;
using records::Type;
using records::Value;

// The release of Debezium whose events these are.
constexpr std::string_view version_text = "3.6.1.tailrace";

constexpr std::string_view connector_header = "__debezium.context.connectorName";

SchemaRef named(std::string name, std::vector<records::Field> fields, bool is_optional = false) {
    return records::share({.type = Type::structure,
                           .is_optional = is_optional,
                           .name = std::move(name),
                           .version = 1,
                           .fields = std::move(fields)});
}

Datum number_or_null(std::uint64_t number) {
    return number == 0 ? Datum{} : Datum::integer(static_cast<std::int64_t>(number));
}
std::int64_t micros_since_1970(Timestamp time) { return time.time_since_epoch().count(); }
Datum millis_datum(Timestamp time) { return Datum::integer(micros_since_1970(time) / 1000); }

// A copy's rows have only its position, which Postgres prints as two halves in hexadecimal.
std::uint64_t place_of(const Position& position) {
    const std::string text = position.display();
    const std::size_t slash = text.find('/');
    if (slash == std::string::npos) return 0;
    std::array<std::uint64_t, 2> halves{};
    std::from_chars(text.data(), &text[slash], halves[0], 16);
    std::from_chars(&text[slash + 1], text.data() + text.size(), halves[1], 16);
    return (halves[0] << 32U) | halves[1];
}

void add_warning(Problems& warnings, std::string message, std::string remedy) {
    const Problem warning = Problem::warning(std::move(message), std::move(remedy));
    if (!std::ranges::contains(warnings, warning)) warnings.push_back(warning);
}

}  // namespace

Emitter::Emitter(const Options& options, Origin origin, const std::stop_token& stop,
                 std::function<void(const Event&)> send)
    : options_(options),
      origin_(std::move(origin)),
      encoder_(options, origin_.data_directory, stop, std::move(send)),
      run_id_(
          fmt::format("{}-{}-4{}-8{}-{}", random_hex(8), random_hex(4), random_hex(3), random_hex(3), random_hex(12))),
      message_content_(field_for({.name = "bytea"}, {ValueKind::binary}, options.types)) {
    const auto header = [&](std::string_view name, std::string_view text) {
        if (options.sends_context) context_.emplace_back(name, Value{required(Type::string), Datum::text(text)});
    };
    header("__debezium.context.connectorLogicalName", server_);
    header("__debezium.context.taskId", "0");
    header(connector_header, connector_name(Dialect::postgresql));
    header("__debezium.context.runId", run_id_);
    const SchemaRef block =
        named("io.debezium.connector.postgresql.Message",
              {{"prefix", nullable(Type::string)}, {"content", nullable(message_content_->schema.type)}});
    message_schema_ =
        named("io.debezium.connector.postgresql.MessageValue", {{"op", required(Type::string)},
                                                                {"ts_ms", nullable(Type::int64)},
                                                                {"source", source_block_schema(Dialect::postgresql)},
                                                                {"transaction", transaction_block_schema()},
                                                                {"message", block}});
}

TableCodec& Emitter::codec_for(const SchemaPtr& schema) {
    std::unique_ptr<TableCodec>& codec = codecs_[schema->id];
    if (codec && (codec->table() == schema || *codec->table() == *schema)) return *codec;
    codec = std::make_unique<TableCodec>(schema, options_, origin_.source);
    for (records::Header& header : context_) {
        if (header.name == connector_header) header.value.datum = Datum::text(connector_name(codec->dialect()));
    }
    if (!codec->left_out().empty()) {
        add_warning(warnings_,
                    fmt::format("events of table {} leave out {}, as Debezium's do for such types",
                                schema->name.display(), join(codec->left_out())),
                    "To send their text as bytes, set include.unknown.datatypes to true.");
    }
    return *codec;
}

void Emitter::send(std::string_view topic, const Value& key, const Value& value) {
    record_.topic = topic;
    record_.key = key;
    record_.value = value;
    record_.timestamp.reset();
    encoder_.encode(record_, id_, arena_);
    ++id_.part;
    record_.headers.clear();
    record_.partition.reset();
}

void Emitter::enter(const EventId& id, const std::string& transaction, Timestamp time, std::uint64_t place,
                    Dialect dialect) {
    if (transaction_ && (transaction_->id != transaction || transaction_->time != time)) end_transaction();
    arena_.reset();
    id_ = id;
    if (transaction_ || transaction.empty()) return;
    transaction_ = {transaction, time, place, dialect == Dialect::postgresql ? "" : binlog_.id()};
    send_boundary(false, place);
}

Datum Emitter::transaction_id(std::uint64_t place) {
    if (!transaction_->binlog_id.empty()) return arena_.text(transaction_->binlog_id);
    return arena_.text(fmt::format("{}:{}", transaction_->id, place));
}

void Emitter::end_transaction() {
    if (!transaction_) return;
    last_commit = transaction_->end_place;
    send_boundary(true, last_commit);
    transaction_.reset();
}

void Emitter::send_boundary(bool is_end, std::uint64_t place) {
    if (!options_.sends_transactions) return;
    static const SchemaRef key =
        named("io.debezium.connector.common.TransactionMetadataKey", {{"id", required(Type::string)}});
    static const SchemaRef count =
        named("event.collection", {{"data_collection", required(Type::string)}, {"event_count", required(Type::int64)}},
              true);
    static const SchemaRef value =
        named("io.debezium.connector.common.TransactionMetadataValue",
              {{"status", required(Type::string)},
               {"id", required(Type::string)},
               {"event_count", nullable(Type::int64)},
               {"data_collections", records::share({.type = Type::array, .is_optional = true, .items = count})},
               {"ts_ms", required(Type::int64)}});
    const auto& tables = transaction_->by_table;
    std::vector<std::string_view> names;
    names.reserve(tables.size());
    for (const auto& [name, events] : tables) names.emplace_back(name);
    std::vector<Datum> counts;
    for (const std::size_t index : records::hash_map_order(names))
        counts.push_back(
            Datum::list(arena_.copy(std::array{Datum::text(names[index]), Datum::integer(tables[index].second)})));
    const Datum id = transaction_id(place);
    const std::array fields{Datum::text(is_end ? "END" : "BEGIN"), id,
                            is_end ? Datum::integer(transaction_->events) : Datum{},
                            is_end ? Datum::list(counts) : Datum{}, millis_datum(transaction_->time)};
    send(server_ + options_.delimiter + options_.transaction_topic, {key, Datum::list({&id, 1})},
         {value, Datum::list(fields)});
}

Datum Emitter::sequence(std::uint64_t place) {
    sequence_.clear();
    for (char before = '['; const std::uint64_t each : {last_commit, place}) {
        sequence_.put(std::exchange(before, ','));
        sequence_.append(each == 0 ? "null" : "\"");
        if (each == 0) continue;
        records::put_integer(sequence_, static_cast<std::int64_t>(each));
        sequence_.put('"');
    }
    sequence_.put(']');
    return arena_.text(sequence_.view());
}

Datum Emitter::source_block(const Place& at) {
    const bool is_binlog = at.dialect != Dialect::postgresql;
    const std::int64_t micros = micros_since_1970(at.time);
    const std::array common{Datum::text(version_text),
                            Datum::text(connector_name(at.dialect)),
                            Datum::text(server_),
                            millis_datum(at.time),
                            Datum::text(at.snapshot),
                            Datum::text(is_binlog ? at.table.schema : origin_.database),
                            is_binlog ? Datum{} : sequence(at.place),
                            Datum::integer(micros),
                            Datum::integer(micros * 1000)};
    const std::span<Datum> block = arena_.copy(common, source_block_schema(at.dialect)->fields.size() - common.size());
    const std::span<Datum> own = block.subspan(common.size());
    if (is_binlog) {
        own[0] = Datum::text(at.table.table);
        binlog_.describe(at.place, own.subspan<1, 5>());
    } else {
        std::ranges::copy(std::array{Datum::text(at.table.schema), Datum::text(at.table.table),
                                     number_or_null(parse_number<std::uint64_t>(at.transaction).value_or(0)),
                                     number_or_null(at.snapshot == "incremental" ? 0 : at.place)},
                          own.begin());
    }
    return Datum::list(block);
}

Datum Emitter::transaction_block(const std::string& table, std::uint64_t place) {
    if (!options_.sends_transactions || !transaction_) return {};
    auto& tables = transaction_->by_table;
    auto its = std::ranges::find(tables, table, [](const auto& each) -> const std::string& { return each.first; });
    if (its == tables.end()) its = tables.emplace(its, table, 0);
    return Datum::list(arena_.copy(
        std::array{transaction_id(place), Datum::integer(++transaction_->events), Datum::integer(++its->second)}));
}

void Emitter::send_change(TableCodec& codec, const Place& at, std::string_view op, const Value& key, Datum before,
                          Datum after, const records::Header& header) {
    if (options_.skipped_operations.contains(op)) return;
    const auto add_headers = [&] {
        if (!header.name.empty()) record_.headers.push_back(header);
        record_.headers.append_range(context_);
    };
    const std::int64_t now = micros_since_1970(wall_time());
    const std::array envelope{before,
                              after,
                              source_block(at),
                              transaction_block(codec.collection(), at.place),
                              Datum::text(op),
                              Datum::integer(now / 1000),
                              Datum::integer(now),
                              Datum::integer(now * 1000)};
    add_headers();
    send(codec.topic(), key, {codec.envelope(), Datum::list(envelope)});
    if (op != "d" || !options_.sends_tombstones || !key.schema) return;
    add_headers();
    send(codec.topic(), key, {});
}

void Emitter::warn_of_doubts(const Change& change, bool has_moved) {
    const TableSchema& table = change.schema();
    if (has_moved && table.key_kind == KeyKind::deferred) {
        add_warning(warnings_,
                    fmt::format("table {} has changed a deferrable key, so one row's delete may follow another's "
                                "create under the same key",
                                table.name.display()),
                    "After such a change, run `tailrace snapshot` for consumers that keep the last event of each key.");
    }
    if (options_.fills_unchanged && change.op() != Op::read && has_absent_cell(table, change.row())) {
        add_warning(warnings_,
                    fmt::format("events of table {} have the placeholder for large values, until the row store has "
                                "been filled again",
                                table.name.display()),
                    "The copy that fills it needs nothing from you.");
    }
}

// Debezium has only what Postgres sent of an old row, and consumers rely on that. Of MySQL they expect all of it.
void Emitter::send_row_change(TableCodec& codec, const Place& at, const Change& change) {
    const Op op = change.op();
    // A change of key is an update first, and only then a delete and a create.
    if (op != Op::read && op != Op::insert && op != Op::erase && options_.skipped_operations.contains('u')) return;
    const bool has_old = op == Op::erase || change.has_before();
    const bool is_key_only = has_old && ((change.provenance().is_filled && at.dialect == Dialect::postgresql) ||
                                         has_absent_cell(change.schema(), change.origin()));
    if (is_key_only && codec.lacks_old_keys()) {
        add_warning(
            warnings_,
            fmt::format("deletes of table {} will have wrong keys, as Debezium's do: message.key.columns names a "
                        "column outside its replica identity",
                        change.schema().name.display()),
            "Give the table REPLICA IDENTITY FULL.");
    }
    const Value old_key = has_old ? codec.key(change.origin(), is_key_only, arena_) : Value{};
    if (op == Op::erase) {
        send_change(codec, at, "d", old_key, codec.row(change.origin(), is_key_only, arena_), {});
        return;
    }
    const Value key = codec.key(change.row(), false, arena_);
    const Datum after = codec.row(change.row(), false, arena_);
    const bool has_moved = has_old && (!is_key_only || !same_key(change.schema(), change.origin(), change.row())) &&
                           old_key.datum != key.datum;
    const Datum before =
        has_moved || (has_old && !is_key_only) ? codec.row(change.origin(), is_key_only, arena_) : Datum{};
    warn_of_doubts(change, has_moved);
    if (has_moved) {
        send_change(codec, at, "d", old_key, before, {}, {"__debezium.newkey", key});
        send_change(codec, at, "c", key, {}, after, {"__debezium.oldkey", old_key});
    } else if (!options_.skips_unchanged_rows || before != after) {
        constexpr std::array<std::string_view, 4> letters{"r", "c", "u", "u"};
        send_change(codec, at, letters.at(std::to_underlying(op)), key, before, after);
    }
}

void Emitter::emit(const Change& change, std::string_view snapshot) {
    const Transaction& transaction = change.transaction();
    const std::uint64_t place =
        transaction.id.empty() ? place_of(transaction.commit_position) : change.provenance().place;
    TableCodec& codec = codec_for(change.batch->schema);
    if (codec.dialect() != Dialect::postgresql &&
        (transaction.id != binlog_read_from_.id || transaction.commit_position != binlog_read_from_.commit_position)) {
        binlog_ = BinlogTransaction{transaction};
        binlog_read_from_ = transaction;
    }
    // MySQL's TRUNCATE is in no transaction.
    static const std::string none;
    const bool is_ddl = codec.dialect() != Dialect::postgresql && change.op() == Op::truncate;
    enter({change.batch->epoch, change.batch->offset, change.ordinal()}, is_ddl ? none : transaction.id,
          transaction.commit_time, place, codec.dialect());
    if (transaction_) transaction_->end_place = std::max(transaction.end_place, place);
    const Place at{change.schema().name, transaction.id, transaction.commit_time, place, snapshot, codec.dialect()};
    try {
        if (change.op() == Op::truncate) {
            send_change(codec, at, "t", {}, {}, {});
        } else {
            send_row_change(codec, at, change);
        }
    } catch (const Error& error) {
        if (error.kind() == ErrorKind::passing) throw;
        throw error.within(describe_row(change.schema(), change.row()));
    }
    if (const std::vector<std::string> columns = codec.take_zero_dates(); !columns.empty()) {
        add_warning(warnings_,
                    fmt::format("table {} has zero dates in {}, which events give as Debezium's do: as null, or in a "
                                "NOT NULL column as its default or 1970-01-01",
                                at.table.display(), join(columns)),
                    "To send every one as null, put zero_dates=null in the source's address, or "
                    "tailrace.zero_dates=null in its connector file.");
    }
}

void Emitter::emit(const mark::Message& message, Epoch epoch, Offset offset) {
    static const SchemaRef key =
        named("io.debezium.connector.postgresql.MessageKey", {{"prefix", nullable(Type::string)}});
    const bool follows = last_message_.epoch == epoch && last_message_.offset == offset;
    last_message_ = {epoch, offset, follows ? last_message_.ordinal + 1 : 0, true};
    if (!message.transactional) {
        // Debezium takes it for a commit of its own.
        enter(last_message_, {}, message.time, message.place);
        last_commit = message.place;
    }
    if (any_matches(options_.excluded_messages, message.prefix) ||
        (!options_.included_messages.empty() && !any_matches(options_.included_messages, message.prefix))) {
        return;
    }
    if (message.transactional) enter(last_message_, message.transaction, message.time, message.place);
    const std::array block{Datum::text(message.prefix),
                           message_content_->convert({CellState::value, message.content}, arena_)};
    const std::array fields{Datum::text("m"), millis_datum(wall_time()),
                            source_block({{}, message.transaction, message.time, message.place, "false"}),
                            transaction_block("LOGICAL_DECODING_MESSAGE", message.place), Datum::list(block)};
    send(server_ + ".message", {key, Datum::list({block.data(), 1})}, {message_schema_, Datum::list(fields)});
}

void Emitter::beat() {
    static const SchemaRef key =
        named("io.debezium.connector.common.ServerNameKey", {{"serverName", required(Type::string)}});
    static const SchemaRef value = named("io.debezium.connector.common.Heartbeat", {{"ts_ms", required(Type::int64)}});
    enter({Epoch{random_u64()}}, {}, {}, 0);
    const Datum name = Datum::text(server_);
    const Datum now = millis_datum(wall_time());
    record_.partition = 0;
    send(options_.heartbeat_topic.empty() ? options_.heartbeat_prefix + options_.delimiter + server_
                                          : options_.heartbeat_topic,
         {key, Datum::list({&name, 1})}, {value, Datum::list({&now, 1})});
}

}  // namespace tailrace::events
