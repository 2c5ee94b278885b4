#include <fmt/format.h>

#include <algorithm>

#include "base/report.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/connectors.h"
#include "cli/signals.h"
#include "control/names.h"
#include "control/operator.h"

namespace tailrace::cli {
namespace {

std::vector<std::string> sources_meant(const DataDirectory& directory, const Arguments& arguments) {
    std::vector<std::string> sources;
    for (const SourceRecord& source : sources_named(directory, arguments.source)) sources.push_back(source.name);
    if (!arguments.sink.empty()) {
        const std::vector<SinkRecord> sinks = sinks_named(directory, arguments.sink);
        std::erase_if(sources, [&](const std::string& source) {
            return !std::ranges::contains(sinks, source, &SinkRecord::source);
        });
        if (sources.empty()) {
            throw Error{ErrorKind::usage,
                        fmt::format("sink {} is not from source {}", arguments.sink, arguments.source),
                        "Leave --source out."};
        }
    }
    if (sources.empty()) {
        throw Error{ErrorKind::usage, fmt::format("nothing is synced in {}", arguments.data),
                    "Check --data. If the data directory was lost, start `tailrace sync` or `tailrace run` first."};
    }
    return sources;
}

}  // namespace

Exit snapshot_command(const Arguments& arguments) {
    if (!arguments.where.empty() && arguments.tables.empty()) {
        throw Error{ErrorKind::usage, "--where needs a table", "Name the tables whose rows it is about."};
    }
    const DataDirectory directory{arguments.data};
    const std::vector<std::string> sources = sources_meant(directory, arguments);
    std::map<std::string, std::vector<TableId>> wanted;
    if (arguments.tables.empty()) {
        for (const std::string& source : sources) wanted[source];
    } else {
        wanted = tables_named(directory, sources, arguments.tables);
    }
    Operator control{directory, &resolve_address, stop_on_signal(Exit::failed)};
    for (const auto& [source, tables] : wanted) {
        const bool waits = arguments.wait || !directory.in_use();
        control.copy(source, {tables, arguments.sink, arguments.where}, waits);
        const std::string what = tables.empty() ? "every table" : counted(tables.size(), "table");
        report::info(
            waits ? fmt::format("{}: copied {}", source, what)
                  : fmt::format("{}: asked for a copy of {}; `tailrace status` shows how far it is", source, what));
    }
    return Exit::done;
}

}  // namespace tailrace::cli
