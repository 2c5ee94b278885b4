#include <fmt/format.h>

#include <algorithm>

#include "base/report.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/connectors.h"
#include "cli/signals.h"
#include "control/names.h"
#include "control/operator.h"
#include "control/order.h"

namespace tailrace::cli {
namespace {

std::vector<Order> orders_for(const DataDirectory& directory, const Arguments& arguments, Order::Kind kind) {
    const std::string name = arguments.name.value_or("");
    std::vector<std::string> names;
    std::vector<std::string> sources;
    for (const SourceRecord& source : sources_named(directory, {})) names.push_back(source.name);
    const bool is_source = std::ranges::contains(names, name);
    for (const SinkRecord& sink : sinks_named(directory, {})) {
        names.push_back(sink.name);
        if (sink.name == name) sources.push_back(sink.source);
    }
    if (is_source && !arguments.tables.empty()) {
        throw Error{ErrorKind::usage, fmt::format("{} is a source, and --table is for a sink", name),
                    "Name the sink that has the table."};
    }
    if (is_source) return {{kind, name}};
    // A source that was refused at its first start is known only to the running process.
    if (sources.empty() && kind == Order::Kind::resume && is_valid_name(name) && arguments.tables.empty() &&
        directory.in_use()) {
        return {{kind, name}};
    }
    if (sources.empty()) throw unknown_name(directory, "source or sink", name, names);
    std::vector<Order> orders;
    if (arguments.tables.empty()) {
        for (const std::string& source : sources) orders.push_back({kind, source, name});
    } else {
        for (const auto& [source, tables] : tables_named(directory, sources, arguments.tables))
            orders.push_back({kind, source, name, tables});
    }
    return orders;
}

// Returns what the orders were about, in words.
std::string give_orders(const Arguments& arguments, Order::Kind kind) {
    const DataDirectory directory{arguments.data};
    Operator control{directory, &resolve_address, stop_on_signal(Exit::failed)};
    std::size_t tables = 0;
    std::optional<Error> failure;
    for (const Order& order : orders_for(directory, arguments, kind)) {
        try {
            control.give(order);
        } catch (const Error& error) {
            if (failure) report::error(*failure);
            failure = error;
        }
        tables += order.tables.size();
    }
    if (failure) throw Error{*failure};
    return (tables > 0 ? counted(tables, "table") + " of " : "") + arguments.name.value_or("");
}

}  // namespace

Exit pause_command(const Arguments& arguments) {
    const std::string what = give_orders(arguments, Order::Kind::pause);
    const std::string name = arguments.name.value_or("");
    const bool is_source =
        std::ranges::contains(sources_named(DataDirectory{arguments.data}, {}), name, &SourceRecord::name);
    report::info(fmt::format("Paused {}. The {} until `tailrace resume {}`.", what,
                             is_source ? "source keeps its WAL" : "log keeps the changes", name));
    return Exit::done;
}

Exit resume_command(const Arguments& arguments) {
    const std::string what = give_orders(arguments, Order::Kind::resume);
    report::info(fmt::format("Resumed {}.{}", what,
                             DataDirectory{arguments.data}.in_use() ? "" : " It goes on when tailrace next runs."));
    return Exit::done;
}

}  // namespace tailrace::cli
