#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/report.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/connectors.h"
#include "cli/signals.h"
#include "cli/view_commands.h"
#include "control/held_history.h"
#include "control/names.h"
#include "control/operator.h"
#include "control/steering.h"

namespace tailrace::cli {
namespace {

// Returns what the orders were about, in words.
std::string give_orders(const Arguments& arguments, Order::Kind kind) {
    const DataDirectory directory{arguments.data};
    Operator control{directory, &resolve_address, stop_on_signal(Exit::failed)};
    std::set<std::pair<std::string, TableId>> tables;
    std::optional<Error> failure;
    for (const Order& order : orders_to(kind, directory, arguments.name.value_or(""), arguments.tables)) {
        try {
            control.give(order);
        } catch (const Error& error) {
            if (failure) report::error(*failure);
            failure = error;
        }
        for (const TableId table : order.tables) tables.emplace(order.source, table);
    }
    if (failure) throw Error{*failure};
    return (tables.empty() ? "" : counted(tables.size(), "table") + " of ") + arguments.name.value_or("");
}

}  // namespace

Exit pause_command(const Arguments& arguments) {
    if (is_view(arguments, arguments.name.value_or(""))) return set_view_paused(arguments, true);
    const std::string what = give_orders(arguments, Order::Kind::pause);
    const std::string name = arguments.name.value_or("");
    const std::vector<SourceRecord> sources = sources_named(DataDirectory{arguments.data}, {});
    const auto source = std::ranges::find(sources, name, &SourceRecord::name);
    std::string meanwhile = "log keeps the changes";
    if (source != sources.end()) {
        const Progress last = load_status(DataDirectory{arguments.data}, name).progress;
        const std::string_view cost = while_unread(held_history(*source), last);
        meanwhile = fmt::format("source {}", cost.empty() ? "is not read, and may discard its changes," : cost);
    }
    report::info(fmt::format("Paused {}. The {} until `tailrace resume {}`.", what, meanwhile, name));
    return Exit::done;
}

Exit resume_command(const Arguments& arguments) {
    if (is_view(arguments, arguments.name.value_or(""))) return set_view_paused(arguments, false);
    const std::string what = give_orders(arguments, Order::Kind::resume);
    report::info(fmt::format("Resumed {}.{}", what,
                             DataDirectory{arguments.data}.in_use() ? "" : " It goes on when tailrace next runs."));
    return Exit::done;
}

}  // namespace tailrace::cli
