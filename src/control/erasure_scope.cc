#include "control/erasure_scope.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "base/text.h"
#include "control/captured_tables.h"
#include "control/source_log.h"
#include "log/common_files.h"

namespace tailrace {
namespace {

using captured::LoggedTable;
using LoggedTables = std::map<TableId, LoggedTable>;

// A table keeps those that it replaced, even if it has been renamed since. One that went on under another name is left
// out of that, since unrelated tables pass through the same temporary names.
std::vector<LoggedTable> bearers_of(const TableName& name, const LoggedTables& tables) {
    const auto has_it_now = [&](const LoggedTable& table) { return !table.end && table.schema->name == name; };
    const auto replaced = [&](const LoggedTable& old) {
        return old.end && std::ranges::any_of(std::views::values(tables), [&](const LoggedTable& table) {
                   return has_it_now(table) && table.names.contains(old.schema->name);
               });
    };
    std::vector<LoggedTable> bearers;
    for (const auto& [id, table] : tables) {
        if (table.names.contains(name) || replaced(table)) bearers.push_back(table);
    }
    std::ranges::stable_sort(bearers, std::greater{},
                             [&](const LoggedTable& table) { return std::pair{has_it_now(table), table.begin}; });
    return bearers;
}

}  // namespace

std::string ErasureScope::label_of(const LoggedTable& table) const {
    return table.end ? exact_name_of(table) : source + "." + table.schema->name.display();
}

std::string ErasureScope::exact_name_of(const LoggedTable& table) const {
    return fmt::format("{}.{}@{}", source, table.schema->name.display(), std::to_underlying(table.schema->id));
}

std::optional<ErasureScope> ErasureScope::find(const DataDirectory& directory, const std::string& name,
                                               const std::stop_token& stop) {
    const std::optional<TopicHandle> present = CapturedTables{directory}.find(name);
    const auto is_meant = [&](const std::string& whole) {
        return (present && whole == present->topic->name()) || whole == name || whole.ends_with("." + name);
    };
    std::map<std::string, ErasureScope> found;
    for (const std::string& source : common::list(directory.sources())) {
        if (!is_valid_name(source)) continue;
        const ErasureScope none{source, find_source_log(directory, source, stop)};
        if (!none.log) continue;
        const LoggedTables tables = captured::logged_tables(*none.log, none.log->end(), stop);
        for (const auto& [id, table] : tables) {
            for (const TableName& had : table.names) {
                const std::string whole = source + "." + had.display();
                const std::string exact = fmt::format("{}@{}", whole, std::to_underlying(id));
                if (is_meant(exact)) found[exact] = {source, none.log, {table}};
                if (is_meant(whole) && !found.contains(whole))
                    found[whole] = {source, none.log, bearers_of(had, tables)};
            }
        }
    }
    if (found.empty()) return std::nullopt;
    if (found.size() == 1) return found.begin()->second;
    const std::vector<std::string> names{std::from_range, std::views::keys(found)};
    throw Error{ErrorKind::usage, fmt::format("'{}' could be any of {}", name, join(names)), "Give more of the name."};
}

}  // namespace tailrace
