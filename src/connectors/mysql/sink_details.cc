#include "connectors/mysql/sink_details.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "connectors/mysql/sql.h"

namespace tailrace::mysql::target {
namespace {

using Reached = DetailPlan::Outcome::State;

// Names of constraints are the database's in MySQL, and the table's in Postgres. MariaDB has only "cannot create".
constexpr std::array<std::string_view, 4> taken_names{"1005", "1022", "1826", "3822"};

std::string in_words(const TableDetail& detail) {
    return fmt::format("{} {}", noun_for(detail.kind), quote(detail.name));
}
std::string in_words(const TableDetail& detail, const TableName& table) {
    return in_words(detail) + " of " + table.display();
}

std::string as_at_source(const TableDetail& detail) {
    if (detail.kind == TableDetail::Kind::foreign_key)
        return fmt::format("{} REFERENCES ..{}", part_of(detail, 0), part_of(detail, 2));
    return std::string(native_sql_of(detail).empty() ? part_of(detail, 0) : native_sql_of(detail));
}

}  // namespace

std::vector<TargetDetails::Work> TargetDetails::by_table(std::span<const TableDetail> details) const {
    std::map<TableId, std::vector<TableDetail>> found;
    for (const TableDetail& detail : details) found[detail.table].push_back(detail);
    std::vector<Work> all;
    all.reserve(tables_.size());
    for (const auto& [id, table] : tables_) all.push_back({table, std::move(found[id])});
    return all;
}

DetailPlan TargetDetails::plan_for(const Work& work, Writes writes) {
    const auto name_of = [this](TableId id) { return tables_.contains(id) ? &tables_.at(id).name : nullptr; };
    return {{*work.table.schema, work.table.name, work.details, name_of, connection_.is_mariadb(), writes},
            show_table(connection_, work.table.name).value_or(ShownTable{})};
}

std::optional<std::string> TargetDetails::objection_to(const DetailPlan& plan, const TableName& table) {
    for (const std::string& column : plan.must_have_no_nulls()) {
        if (connection_.execute(
                fmt::format("SELECT 1 FROM {} WHERE {} <=> NULL LIMIT 1", quote(table), quote(column))) > 0)
            return fmt::format("column {} has NULLs", quote(column));
    }
    for (std::string sql = plan.sql(); !sql.empty();) {
        try {
            connection_.execute(fmt::format("SET lock_wait_timeout = {}; {}", ddl_patience_seconds, sql));
            break;
        } catch (const Error& error) {
            if (error.kind() != ErrorKind::needs_person) throw;
            if (!std::ranges::contains(taken_names, error.code()) ||
                std::exchange(sql, plan.sql(false)) == plan.sql(false))
                return error.message();
        }
    }
    return std::nullopt;
}

// All at once, since each statement may rebuild the table. If that is refused, one by one.
void TargetDetails::create(const Work& work, std::span<const TableDetail> some, Writes writes, Problems& warnings) {
    const TableName& name = work.table.name;
    const auto warn = [&](std::string message, std::string remedy, std::string sql = {}) {
        warnings.push_back(Problem::warning(std::move(message), std::move(remedy), std::move(sql)));
    };
    DetailPlan plan = plan_for(work, writes);
    std::vector<std::string> put_off;
    for (const TableDetail& detail : some) {
        const DetailPlan::Outcome outcome = plan.add(detail);
        if (outcome.state == Reached::waits_for_cutover) put_off.push_back(in_words(detail));
        if (outcome.state != Reached::cannot_be || writes == Writes::have_stopped) continue;
        warn(fmt::format("{} is left out: {}", in_words(detail, name), outcome.obstacle),
             fmt::format("If the application needs it, make its like yourself. The source has: {}",
                         as_at_source(detail)));
    }
    if (!put_off.empty()) {
        warn(fmt::format("table {} does without {} for now, so that its columns can follow the source's",
                         name.display(), join(put_off)),
             "`tailrace cutover` creates them.");
    }
    if (!objection_to(plan, name)) return;
    // A counter needs its index.
    std::vector<TableDetail> in_order{std::from_range, some};
    std::ranges::stable_partition(in_order,
                                  [](const TableDetail& detail) { return detail.kind > TableDetail::Kind::identity; });
    for (const TableDetail& detail : in_order) {
        DetailPlan one = plan_for(work, writes);
        one.add(detail);
        if (const std::optional<std::string> objection = objection_to(one, name))
            warn(fmt::format("{} could not be created: {}", in_words(detail, name), *objection),
                 "Mend that, and run at the target:", one.sql() + ";");
    }
}

// A foreign key needs its parent's index, and is added in no time if it comes by itself.
Problems TargetDetails::create(std::span<const TableDetail> details, Writes writes) {
    Problems warnings;
    const std::vector<Work> all = by_table(details);
    for (const bool foreign_keys : {false, true}) {
        for (const Work& work : all) {
            std::vector<TableDetail> some = work.details;
            std::erase_if(some, [&](const TableDetail& detail) {
                return (detail.kind == TableDetail::Kind::foreign_key && writes == Writes::have_stopped) !=
                       foreign_keys;
            });
            if (!some.empty()) create(work, some, writes, warnings);
        }
    }
    return warnings;
}

std::vector<std::string> TargetDetails::missing(std::span<const TableDetail> details) {
    std::vector<std::string> lines;
    for (const Work& work : by_table(details)) {
        DetailPlan plan = plan_for(work, Writes::have_stopped);
        for (const TableDetail& detail : work.details) {
            const DetailPlan::Outcome outcome = plan.add(detail);
            const std::string what = in_words(detail, work.table.name);
            if (outcome.state == Reached::is_planned) lines.push_back(what);
            if (outcome.state == Reached::cannot_be)
                lines.push_back(fmt::format("{} ({}): {}", what, outcome.obstacle, as_at_source(detail)));
        }
    }
    return lines;
}

Problems TargetDetails::stricter(std::span<const TableDetail> details) {
    Problems problems;
    for (const Work& work : by_table(details))
        problems.append_range(plan_for(work, Writes::have_stopped).stricter_than_source());
    return problems;
}

}  // namespace tailrace::mysql::target
