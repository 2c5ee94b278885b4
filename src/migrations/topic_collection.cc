#include "migrations/topic_collection.h"

#include "migrations/functions.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "query/sql_text.h"

namespace tailrace::migrations {
namespace {

constexpr std::size_t change_column_count = 3;

// What a KAFKA_TOPIC stands for.
struct Backing {
    std::string name;
    std::string from;
    std::string time;  // A column of `from`, or empty.
    bool is_table = false;
};

const views::KnownTable* captured_table_of(const std::string& topic, const views::World& world) {
    const std::string wanted = lower_case(topic);
    // Debezium's prefix need not be the source's name.
    for (const bool has_prefix : {false, true}) {
        std::vector<std::string> names;
        const views::KnownTable* found = nullptr;
        for (const views::KnownTable& table : world.tables) {
            const TableName& name = table.schema->name;
            const std::string ending = lower_case("." + name.schema + "." + name.table);
            if (has_prefix ? !wanted.ends_with(ending) : !("." + table.source + ending).ends_with("." + wanted))
                continue;
            found = &table;
            names.push_back(table.name());
        }
        if (names.size() > 1)
            throw Error{ErrorKind::usage, fmt::format("topic {} could be any of {}", topic, join(names)),
                        "Give one of those."};
        if (found != nullptr) return found;
    }
    return nullptr;
}

std::optional<Backing> find_backing(const std::string& topic, const Draft& draft) {
    if (const std::string view = view_of_topic(topic, draft); !view.empty()) {
        const views::Collection* made = draft.find(view);
        if (made != nullptr && made->is_view && made->is_stream && made->has_time)
            return Backing{view, "(" + made->sql + ")", time_column};
        return Backing{view, quoted_name(view), {}, !draft.compile(*draft.definitions.find(view))->is_stream};
    }
    if (const std::string* name = find_name(draft.world.topics, topic))
        return Backing{*name, quoted_name(*name), draft.world.columns_of(*name).back().name};
    const views::KnownTable* table = captured_table_of(topic, draft.world);
    if (table == nullptr) return std::nullopt;
    const TableName& name = table->schema->name;
    return Backing{
        fmt::format("{}.{}.{}", table->source, name.schema, name.table),
        fmt::format("{}.{}.{}", quoted_name(table->source), quoted_name(name.schema), quoted_name(name.table)),
        {},
        true};
}

// Another server's topic ends in the same way, and its rows are not these.
void check_prefix(const std::string& topic, const std::string& table, Draft& draft) {
    if (("." + lower_case(table)).ends_with("." + lower_case(topic))) return;
    const std::string prefix = lower_case(topic.substr(0, topic.find('.')));
    if (std::ranges::contains(draft.world.tables, prefix, &views::KnownTable::source)) {
        throw Error{ErrorKind::usage, fmt::format("source {} has no table for topic {}", prefix, topic),
                    fmt::format("Capture it there, or write {}.", table)};
    }
    draft.warnings.push_back(Problem::warning(fmt::format("topic {} is read from {}", topic, table),
                                              "If that is another database, capture the right one first."));
}

bool has_value_columns(const std::vector<DeclaredColumn>& columns) {
    return !std::ranges::all_of(columns, &DeclaredColumn::is_key);
}

void make_declared_topic(const std::string& topic, const std::vector<DeclaredColumn>& declared,
                         const PropertyList& properties, Draft& draft) {
    // An empty topic in the place of a table that is misspelt, or not yet captured, would go unnoticed.
    const bool looks_captured = std::ranges::count(topic, '.') >= 2 && !properties.contains("partitions");
    if (looks_captured || !has_value_columns(declared)) {
        throw Error{ErrorKind::usage,
                    fmt::format("there is no captured table, topic or view {}", unless_address(topic)),
                    "Run its source first; `tailrace topics` lists those that there are. To make a topic, give its "
                    "columns and PARTITIONS."};
    }
    std::vector<KsqlType> fields;
    fields.reserve(declared.size());
    for (const DeclaredColumn& column : declared) fields.emplace_back(column.type).field = column.spelling;
    draft.make_topic(topic, fields);
}

// A column stays as it is where only the width differs, so that a key stays one.
std::string declared_sql(const DeclaredColumn& declared, const Column& column) {
    const ValueKind has = column.type.kind;
    const ValueKind wanted = declared.type.held.kind;
    std::string name = quoted_name(column.name);
    if (has == wanted || (is_integer(has) && is_integer(wanted) && has > wanted) ||
        (is_timestamp(has) && is_timestamp(wanted)) ||
        (declared.is_key && ((is_integer(has) && is_integer(wanted)) || has == ValueKind::uuid)))
        return name;
    const auto is_temporal = [](ValueKind kind) { return kind >= ValueKind::date && kind <= ValueKind::interval; };
    if (is_timestamp(wanted) && is_integer(has)) return fmt::format("epoch_ms(CAST({} AS BIGINT))", name);
    if (is_temporal(has) || declared.type.is_nested()) {
        throw Refusal{
            declared.line,
            fmt::format("column {} is {} here, and not {}", declared.name, column.source_type, declared.type.text()),
            "Declare the type that it has. UNIX_TIMESTAMP() and FORMAT_TIMESTAMP() convert a time."};
    }
    const bool is_wide_number = has == ValueKind::string && column.source_type.starts_with("numeric");
    return cast_sql(name, is_wide_number ? wanted : has, declared.type);
}

class Projection {
public:
    Projection(views::Collection& collection, Backing backing, const Draft& draft)
        : collection_(collection),
          backing_(std::move(backing)),
          is_of_changes_(collection.is_stream && backing_.is_table) {
        if (is_of_changes_) backing_.from = fmt::format("changes({})", text_literal(backing_.name));
        const views::CompiledPtr whole = draft.compile_select("SELECT * FROM " + backing_.from);
        columns_ = whole->columns;
        names_ = column_names(*whole);
        key_ = whole->key();
        if (is_of_changes_) backing_.time = names_.back();
        own_columns_ = names_.size() - (is_of_changes_ ? change_column_count : backing_.time == time_column ? 1 : 0);
        if (draft.definitions.find(backing_.name) != nullptr) collection_.reads = {backing_.name};
    }

    void complete(const std::vector<DeclaredColumn>& declared) {
        for (const DeclaredColumn& column : declared) add(column);
        for (std::size_t at = 0; at < own_columns_ && !has_value_columns(declared); ++at) {
            if (find_name(collection_.columns, names_[at]) != nullptr) continue;
            collection_.columns.push_back(names_[at]);
            items_.push_back(quoted_name(names_[at]));
        }
        if (!collection_.is_stream) take_key();
        untimed_ = select();
        collection_.has_time = !backing_.time.empty();
        if (collection_.has_time)
            items_.push_back(fmt::format("CAST({} AS TIMESTAMP) AS {}", quoted_name(backing_.time), time_column));
        collection_.sql = select();
    }

    [[nodiscard]] const std::string& untimed() const { return untimed_; }

private:
    [[nodiscard]] std::string op_column() const { return quoted_name(names_[own_columns_]); }

    // A delete is a tombstone to ksqlDB, which a stream passes over, unless Debezium has rewritten it as a row.
    [[nodiscard]] std::string select() const {
        const bool keeps_deletes =
            find_name(collection_.columns, "__deleted") != nullptr || find_name(collection_.columns, "_op") != nullptr;
        return fmt::format("SELECT {} FROM {}{}", join(items_), backing_.from,
                           is_of_changes_ && !keeps_deletes ? " WHERE " + op_column() + " <> 'delete'" : "");
    }

    void add(const DeclaredColumn& declared) {
        const std::string* name = find_name(names_, declared.spelling);
        std::string sql;
        if (name != nullptr) {
            const Column& column = columns_[static_cast<std::size_t>(name - names_.data())];
            sql = declared_sql(declared, column);
            if (declared.type.is_nested() && !column.source_type.ends_with("[]"))
                collection_.nested_types[declared.name] = declared.type.text();
            if (declared.is_key) declared_key_.push_back(*name);
        } else if (is_of_changes_ && declared.name == "__deleted") {
            sql = fmt::format("CAST({} = 'delete' AS {})", op_column(), declared.type.sql);
        } else {
            throw Refusal{declared.line, fmt::format("{} has no column {}", backing_.name, declared.name),
                          "Its rows come with no envelope. Declare any of: " + join(names_) + "."};
        }
        items_.push_back(sql == quoted_name(declared.name) ? sql : sql + " AS " + quoted_name(declared.name));
        collection_.columns.push_back(declared.name);
        if (declared.is_key) collection_.key.push_back(declared.name);
    }

    void take_key() {
        if (backing_.is_table) {
            if (declared_key_.empty() || std::ranges::is_permutation(declared_key_, key_)) return;
            throw Error{
                ErrorKind::usage,
                fmt::format("the key of {} is {}", backing_.name, key_.empty() ? "not known" : join(key_)),
                "Declare that as the PRIMARY KEY, or none. For another key, group a stream with LATEST_BY_OFFSET."};
        }
        if (declared_key_.empty())
            throw Error{ErrorKind::usage, "a table over a stream needs a key", "Mark a column PRIMARY KEY."};
        for (std::string& name : declared_key_) name = quoted_name(name);
        backing_.from = fmt::format("latest({}, {})", backing_.from, join(declared_key_));
    }

    views::Collection& collection_;
    Backing backing_;
    const bool is_of_changes_;
    std::vector<Column> columns_;
    std::vector<std::string> names_;
    std::size_t own_columns_ = 0;
    std::vector<std::string> key_;
    std::vector<std::string> declared_key_;
    std::vector<std::string> items_;
    std::string untimed_;
};

}  // namespace

std::vector<DeclaredColumn> take_columns(Tokens& tokens) {
    std::vector<DeclaredColumn> columns;
    tokens.expect("(");
    do {
        DeclaredColumn column{.spelling = tokens.peek().spelling(), .line = tokens.peek().line};
        column.name = tokens.name();
        if (std::ranges::any_of(columns, [&](const DeclaredColumn& other) {
                return lower_case(other.name) == lower_case(column.name);
            }))
            tokens.refuse(fmt::format("column {} is declared twice", column.name), "Keep one.");
        column.type = take_type(tokens);
        column.is_key = tokens.take("primary key") || tokens.take("key");
        if (tokens.peek().is("headers") || tokens.peek().is("header"))
            tokens.refuse("HEADERS are not supported, since rows have none here", "Leave the column out.");
        columns.push_back(std::move(column));
    } while (tokens.take(","));
    tokens.expect(")");
    return columns;
}

void declare_over_topic(views::Collection& collection, const std::vector<DeclaredColumn>& columns,
                        const PropertyList& properties, Draft& draft) {
    if (!find_backing(collection.topic, draft)) make_declared_topic(collection.topic, columns, properties, draft);
    const Backing backing = find_backing(collection.topic, draft).value_or(Backing{});
    if (backing.is_table && draft.definitions.find(backing.name) == nullptr)
        check_prefix(collection.topic, backing.name, draft);
    Projection projection{collection, backing, draft};
    projection.complete(columns);
    take_time_column(collection, "(" + projection.untimed() + ")", properties, draft);
    std::ignore = draft.compile_select(collection.sql);
}

views::Collection undeclared_collection(const std::string& name, const Draft& draft) {
    const std::optional<Backing> backing = find_backing(name, draft);
    if (!backing) {
        std::vector<std::string> names = draft.definitions.names();
        for (const views::Collection& each : draft.definitions.collections) names.push_back(each.name);
        const std::optional<std::string> near = nearest(name, names);
        throw Error{ErrorKind::usage, fmt::format("there is no stream or table {}", unless_address(name)),
                    near ? fmt::format("Did you mean {}?", *near) : "Create it first."};
    }
    views::Collection collection{.name = backing->name, .is_stream = !backing->is_table};
    Projection{collection, *backing, draft}.complete({});
    return collection;
}

void take_time_column(views::Collection& collection, const std::string& from, const PropertyList& properties,
                      const Draft& draft) {
    const auto property = properties.find("timestamp");
    if (property == properties.end()) return;
    std::string wanted = property->second.value;
    std::erase(wanted, '`');
    const std::string* name = find_name(collection.columns, wanted);
    if (name == nullptr)
        throw Refusal{property->second.line, "TIMESTAMP names no column",
                      "Give one of: " + join(collection.columns) + "."};
    const std::string column = quoted_name(*name);
    const ValueKind kind = draft.compile_select(fmt::format("SELECT {} FROM {}", column, from))->columns[0].type.kind;
    std::string time;
    if (is_timestamp(kind)) {
        time = fmt::format("CAST({} AS TIMESTAMP)", column);
    } else if (is_integer(kind)) {
        time = fmt::format("epoch_ms(CAST({} AS BIGINT))", column);
    } else if (kind == ValueKind::string && properties.contains("timestamp_format")) {
        time = fmt::format("try_strptime({}, {})", column, time_format_sql(properties.at("timestamp_format").value));
    } else {
        throw Refusal{property->second.line, fmt::format("column {} is not a time", *name),
                      "Name a TIMESTAMP or a BIGINT, or a STRING with its TIMESTAMP_FORMAT."};
    }
    collection.sql = fmt::format("SELECT *, {} AS {} FROM {}", time, time_column, from);
    collection.has_time = true;
}

std::string view_of_topic(const std::string& topic, const Draft& draft) {
    const std::string wanted = lower_case(topic);
    for (const views::Collection& each : draft.definitions.collections) {
        if (each.is_view && lower_case(each.topic) == wanted) return each.name;
    }
    return draft.definitions.find(wanted) != nullptr ? wanted : "";
}

}  // namespace tailrace::migrations
