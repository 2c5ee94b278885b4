// Each step looks at the table as the last one left it, and asks for only what is still missing. So the same code
// makes a change, and, under a policy that forbids that, tells the user what to run and then sees that they have.
#include "connectors/postgres/sink_evolve.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "connectors/postgres/connection.h"
#include "connectors/postgres/sink_fit.h"

namespace tailrace::postgres {
namespace {

template <typename Columns>
const Columns::value_type* with_id(const Columns& columns, ColumnId id) {
    const auto found = std::ranges::find(columns, id, &Columns::value_type::id);
    return found != columns.end() ? &*found : nullptr;
}

class Evolver {
public:
    Evolver(Connection& connection, Definer& definer, const Evolution& evolution)
        : connection_(connection),
          definer_(definer),
          given_(evolution),
          after_(*evolution.after),
          table_(inspect_existing(connection, evolution.table)),
          alter_("ALTER TABLE " + quote(evolution.table)) {
        for (const Column& column : after_.columns) wanted_[column.id] = column.name;
        for (const ComputedColumn& column : after_.computed) wanted_[column.id] = column.name;
        for (const auto& [id, name] : wanted_) {
            if (const TargetColumn* found = given_.layout.locate(table_, id, name)) found_[id] = found->name;
        }
    }

    Layout run() {
        drop_old_key();
        retire_dropped();
        rename();
        drop_old_expressions();
        for (const Column& column : after_.columns) {
            if (found_.contains(column.id)) retype(column);
        }
        add();
        Layout layout = layout_of(after_, table_);
        layout.places.append_range(kept_);
        return layout;
    }

private:
    void change(const std::string& sql) {
        if (sql.empty()) return;
        definer_.change(sql);
        refresh();
    }
    void refresh() { table_ = inspect_existing(connection_, table_.name); }

    [[nodiscard]] bool is_key(const std::vector<std::string>& columns, const TableSchema& schema) const {
        return columns.size() == schema.key.size() && std::ranges::all_of(schema.key, [&](std::uint32_t index) {
                   const ColumnId id = schema.columns[index].id;
                   const TargetColumn* at =
                       given_.layout.locate(table_, id, wanted_.contains(id) ? wanted_.at(id) : "");
                   return at != nullptr && std::ranges::contains(columns, at->name);
               });
    }

    // It would refuse rows that the source now allows. One that the user made stays, unless they have said otherwise.
    void drop_old_key() {
        if (!table_.has_primary_key || !(given_.created || definer_.drops())) return;
        const PrimaryKey key = *primary_key_of(connection_, table_);
        if (is_key(key.columns, after_) && (key.deferrable || after_.key_kind == KeyKind::strict) &&
            (given_.before == nullptr || given_.before->key_kind == after_.key_kind))
            return;
        const bool was_ours = given_.before == nullptr || given_.layout.lag != Layout::Lag::none
                                  ? given_.created
                                  : is_key(key.columns, *given_.before);
        if (!was_ours) return;
        std::string sql = fmt::format("{} DROP CONSTRAINT {}", alter_, quote(key.name));
        for (const std::string& column : key.columns) {
            if (table_.find(column)->not_null) sql += fmt::format(", ALTER {} DROP NOT NULL", quote(column));
        }
        change(sql + (is_published_by_its_key() ? ", REPLICA IDENTITY FULL;" : ";"));
    }

    // As in a chain. Without an identity it would refuse our updates and deletes.
    [[nodiscard]] bool is_published_by_its_key() const {
        return !connection_
                    .query(
                        "SELECT FROM pg_publication_tables, pg_class c WHERE schemaname = $1 AND tablename = $2 "
                        "AND c.oid = $3 AND relreplident = 'd'",
                        {table_.name.schema, table_.name.table, std::to_string(table_.oid)})
                    .empty();
    }

    [[nodiscard]] bool is_wanted(const std::string& name) const {
        return std::ranges::any_of(wanted_, [&](const auto& each) { return each.second == name; });
    }

    [[nodiscard]] std::string unused_name(const std::string& name, std::string_view suffix) const {
        for (int number = 1;; ++number) {
            std::string other = with_suffix(name, suffix, number);
            if (table_.find(other) == nullptr && !is_wanted(other)) return other;
        }
    }

    void retire_dropped() {
        std::vector<std::pair<ColumnId, TargetColumn>> dropped;
        for (const Layout::Place& place : given_.layout.places) {
            const TargetColumn* column =
                wanted_.contains(place.id) ? nullptr : given_.layout.locate(table_, place.id, "");
            if (column != nullptr) dropped.emplace_back(place.id, *column);
        }
        // A generated column depends on others.
        std::ranges::stable_partition(dropped, [](const auto& each) { return each.second.generated; });
        const bool stops = definer_.options().on_schema_change == SchemaChangePolicy::stop;
        std::string drops;
        for (const auto& [id, column] : dropped) {
            // One that was kept before is the user's by now.
            const bool just_now = given_.before != nullptr && has_column(*given_.before, id);
            if (just_now && (definer_.drops() || stops)) {
                append_item(drops, fmt::format("{} DROP COLUMN {};", alter_, quote(column.name)), " ");
            } else {
                keep(id, column);
            }
        }
        change(drops);
    }

    void keep(ColumnId id, const TargetColumn& column) {
        const std::string name = is_wanted(column.name) ? unused_name(column.name, "_dropped") : column.name;
        std::string sql;
        if (column.generated && definer_.evolves())
            sql += fmt::format("{} ALTER {} DROP EXPRESSION;", alter_, quote(column.name));
        if (column.not_null && (column.required || definer_.evolves()))
            sql += fmt::format("{} ALTER {} DROP NOT NULL;", alter_, quote(column.name));
        if (name != column.name) sql += fmt::format("{} RENAME {} TO {};", alter_, quote(column.name), quote(name));
        change(sql);
        kept_.push_back({id, name, column.number});
    }

    // A column whose name another is to have leaves it first.
    void rename() {
        std::string first;
        std::string then;
        for (auto& [id, name] : found_) {
            if (name == wanted_.at(id)) continue;
            const std::string old = std::exchange(name, wanted_.at(id));
            const std::string between =
                is_wanted(old) ? unused_name(std::to_string(std::to_underlying(id)), "_moving") : old;
            if (between != old) first += fmt::format("{} RENAME {} TO {}; ", alter_, quote(old), quote(between));
            append_item(then, fmt::format("{} RENAME {} TO {};", alter_, quote(between), quote(name)), " ");
        }
        change(first + then);
    }

    [[nodiscard]] std::string expression_of(const TargetColumn& column) const {
        return connection_
            .query("SELECT (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = $1 AND adnum = $2)",
                   {std::to_string(table_.oid), std::to_string(column.number)})
            .first()
            .text();
    }

    // A computed column holds nothing of its own, so one that is now computed in another way is made anew.
    void drop_old_expressions() {
        if (given_.before == nullptr) return;
        for (const ComputedColumn& was : given_.before->computed) {
            const TargetColumn* column = found_.contains(was.id) ? table_.find(found_.at(was.id)) : nullptr;
            if (column == nullptr || !column->generated) continue;
            const ComputedColumn* now = with_id(after_.computed, was.id);
            if (now == nullptr) {
                change(fmt::format("{} ALTER {} DROP EXPRESSION;", alter_, quote(column->name)));
            } else if ((now->expression != was.expression && now->expression != expression_of(*column)) ||
                       (now->source_type != was.source_type && now->source_type != column->type_name)) {
                change(fmt::format("{} DROP COLUMN {};", alter_, quote(column->name)));
                found_.erase(was.id);
            }
        }
    }

    // A type that the user chose stays for as long as it holds every value.
    void retype(const Column& column) {
        const TargetColumn& found = *table_.find(column.name);
        if (found.type_name == column.source_type) return;
        const Column* was = given_.before != nullptr ? with_id(given_.before->columns, column.id) : nullptr;
        const bool followed = definer_.evolves() && was != nullptr && was->source_type == found.type_name;
        if (!followed && holds_every_value(found.type_name, column)) return;

        const std::string name = quote(column.name);
        const std::string retype = fmt::format("ALTER {} TYPE {}", name, column.source_type);
        const std::string by_text = fmt::format("{} {} USING {}::text::{};", alter_, retype, name, column.source_type);
        const std::string plain = fmt::format("{} {};", alter_, retype);
        if (!definer_.evolves()) {
            change(plain);
        } else if (definer_.try_change(plain) || (given_.stale && definer_.try_change(by_text))) {
            refresh();
        } else if (!given_.stale) {
            change(by_text);
        } else {
            blank(column, found, retype);
        }
    }

    // The source's USING is unknown, and no cast will do. The copy brings the values.
    // Rows that lose their key could never be matched again, so those go.
    void blank(const Column& wanted, const TargetColumn& column, const std::string& retype) {
        const std::string name = quote(column.name);
        const bool in_key =
            std::ranges::any_of(after_.key, [&](std::uint32_t index) { return after_.columns[index].id == wanted.id; });
        const bool empties = column.not_null && in_key;
        const std::string loosen = column.not_null && !in_key ? fmt::format(" ALTER {} DROP NOT NULL,", name) : "";
        const std::string sql = fmt::format("{}{} ALTER {} DROP DEFAULT, {} USING NULL;", alter_, loosen, name, retype);
        if (empties && table_.has_children) {
            throw Error{
                ErrorKind::needs_person,
                fmt::format("column {} of table {} has a new type, but a foreign key keeps the table from being "
                            "emptied for it",
                            name, table_.name.display()),
                fmt::format("Change the type at the target ({}), or let role {} set session_replication_role.", retype,
                            quote(definer_.role()))};
        }
        change((empties ? "DELETE FROM " + table_.only() + "; " : "") + sql);
    }

    // The user has a column of the name that the source now uses. Unless it was made for that, it is moved aside.
    void spare_own_values(const Column& column) {
        const TargetColumn& own = *table_.find(column.name);
        if (definer_.drops() || own.generated) return;
        const std::string name = quote(column.name);
        const std::string value = column.backfill == Backfill::value ? literal(column.backfill_text) : "NULL";
        const Result others = connection_.execute(fmt::format(
            "SELECT FROM {0} WHERE {1}::text <> ({2}::{3})::text IS NOT FALSE AND {1}::text IS NOT NULL LIMIT 1",
            table_.only(), name, value, own.type_name));
        if (others.empty()) return;
        change(fmt::format("{} RENAME {} TO {};", alter_, name, quote(unused_name(column.name, "_replaced"))));
        found_.erase(column.id);
    }

    void add() {
        for (const Column& column : after_.columns) {
            const bool known = given_.layout.find(column.id) != nullptr ||
                               (given_.before != nullptr && has_column(*given_.before, column.id));
            if (found_.contains(column.id) && !known && given_.before != nullptr) spare_own_values(column);
            if (found_.contains(column.id) && (known || given_.stale || given_.before == nullptr)) continue;
            if (known && !given_.stale) {
                throw Error{
                    ErrorKind::needs_person,
                    fmt::format("column {} has gone from target table {}", quote(column.name), table_.name.display()),
                    "Put it back, or copy again with `tailrace snapshot --sink NAME`."};
            }
            definer_.add_column(table_, column);
            refresh();
        }
        for (const ComputedColumn& column : after_.computed) {
            if (found_.contains(column.id)) continue;
            definer_.add_column(table_, column);
            refresh();
        }
    }

    Connection& connection_;
    Definer& definer_;
    const Evolution& given_;
    const TableSchema& after_;
    TargetTable table_;
    const std::string alter_;
    std::map<ColumnId, std::string> wanted_;  // The names in `after_`.
    std::map<ColumnId, std::string> found_;   // The present names of those that the target has.
    std::vector<Layout::Place> kept_;
};

}  // namespace

Layout evolve(Connection& connection, Definer& definer, const Evolution& evolution) {
    return Evolver{connection, definer, evolution}.run();
}

}  // namespace tailrace::postgres
