#include "control/names.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "control/place_name.h"
#include "control/split_sink.h"
#include "log/common_files.h"
#include "pipeline/table_filter.h"

namespace tailrace {
namespace {

template <typename Record>
std::vector<Record> those_named(const DataDirectory& directory, std::string_view kind, const std::string& name,
                                std::vector<Record> all) {
    if (name.empty()) return all;
    std::vector<std::string> names;
    names.reserve(all.size());
    for (const Record& record : all) names.push_back(record.name);
    std::erase_if(all, [&](const Record& record) { return record.name != name; });
    if (all.empty()) throw unknown_name(directory, kind, name, names);
    return all;
}

}  // namespace

Error unknown_name(const DataDirectory& directory, std::string_view kind, const std::string& name,
                   std::vector<std::string> names) {
    names.erase(std::ranges::unique(names).begin(), names.end());
    // What is not a name may be an address, with its password.
    return {ErrorKind::usage,
            fmt::format("{} has no {} {}", place_name(directory), kind,
                        is_valid_name(name) ? "named " + name : "of that name"),
            names.empty() ? "Check --data." : "Give one of: " + join(names) + "."};
}

std::vector<SourceRecord> sources_named(const DataDirectory& directory, const std::string& name) {
    return those_named(directory, "source", name, Catalog{directory.catalog(), Catalog::Access::read}.sources());
}

std::vector<SinkRecord> sinks_named(const DataDirectory& directory, const std::string& name) {
    std::vector<SinkRecord> all = Catalog{directory.catalog(), Catalog::Access::read}.sinks();
    std::vector<SinkRecord> meant = all;
    std::erase_if(meant, [&](const SinkRecord& sink) { return !answers_to(sink, name); });
    return meant.empty() ? those_named(directory, "sink", name, std::move(all)) : meant;
}

CaptureState captured_state(const DataDirectory& directory, const std::string& source) {
    const std::unique_ptr<Log> log = common::find_log(directory.log(source));
    return log ? CaptureState::read(*log) : CaptureState{};
}

std::map<std::string, std::vector<TableId>> tables_named(const DataDirectory& directory,
                                                         const std::vector<std::string>& sources,
                                                         const std::vector<std::string>& patterns) {
    std::vector<TablePattern> wanted;
    for (const std::string& text : patterns) wanted.append_range(TablePattern::parse_list(text));
    std::map<std::string, std::vector<TableId>> found;
    std::set<std::string> matched;
    std::vector<std::string> names;
    for (const std::string& source : sources) {
        const CaptureState state = captured_state(directory, source);
        std::set<std::string> schemas;
        for (const auto& [id, table] : state.tables) schemas.insert(table.schema->name.schema);
        const std::string usual = schemas.size() == 1 ? *schemas.begin() : "public";
        for (const auto& [id, table] : state.tables) {
            const TableName& name = table.schema->name;
            names.push_back(name.schema == usual ? name.table : name.display());
            bool is_wanted = false;
            for (const TablePattern& pattern : wanted) {
                if (!pattern.matches(name, usual)) continue;
                matched.insert(pattern.text());
                is_wanted = true;
            }
            if (is_wanted) found[source].push_back(id);
        }
    }
    for (const TablePattern& pattern : wanted) {
        if (matched.contains(pattern.text())) continue;
        const std::optional<std::string> near = nearest(pattern.text(), names);
        throw Error{ErrorKind::usage, fmt::format("no captured table matches {}", unless_address(pattern.text())),
                    (near ? fmt::format("Did you mean {}? ", *near) : "") +
                        "`tailrace status` lists the tables. Where they are in several schemas, one outside public "
                        "needs its own."};
    }
    return found;
}

}  // namespace tailrace
