#include <fmt/format.h>
#include <unistd.h>

#include "base/report.h"
#include "base/text.h"
#include "cli/confirm.h"
#include "cli/connectors.h"
#include "cli/signals.h"
#include "control/erasure_scope.h"
#include "control/operator.h"
#include "control/order.h"
#include "control/topic_store.h"
#include "control/view_source.h"
#include "state/scratch_map.h"
#include "topics/erasure.h"
#include "topics/published_erasure.h"

namespace tailrace::cli {
namespace {

bool erasure_is_declined(const Arguments& arguments) {
    if (arguments.yes || isatty(STDIN_FILENO) != 1 || user_agrees()) return false;
    report::info("Nothing was erased.");
    return true;
}

Exit erase_published(const Arguments& arguments, RegisteredTopic& topic, const std::stop_token& stop) {
    PublishedErasure erasure{topic, arguments.where, stop};
    report::info(fmt::format("{}: the log has {} to erase", topic.name(), counted(erasure.count(), "row")));
    if (arguments.dry_run) return Exit::done;
    if (erasure_is_declined(arguments)) return Exit::failed;
    const std::uint64_t rows = erasure.erase();
    ScratchMap::remove_abandoned(DataDirectory{arguments.data}.scratch());
    report::info(rows > 0 ? fmt::format("Erased {}.", counted(rows, "row")) : "Nothing in the log matched.");
    return Exit::done;
}

// Says what an erasure would take from the table, and returns the number of changes.
std::uint64_t survey_table(const ErasureScope& scope, const captured::LoggedTable& table, const std::string& condition,
                           const std::stop_token& stop) {
    captured::Erasure erasure{table.schema, condition};
    const captured::Erasure::Tally found = erasure.find(*scope.log, scope.log->end(), stop);
    const std::size_t keys = erasure.keys().size();
    const std::string_view standing = table.end                       ? " (no longer captured)"
                                      : &table != scope.tables.data() ? " (which had that name)"
                                                                      : "";
    report::info(fmt::format("{}{}: the log has {}{} to erase", scope.label_of(table), standing,
                             counted(found.changes, "change"),
                             keys > 0 ? ", under " + counted(keys, "key") + "," : ""));
    if (found.leaves_rows && !table.end && scope.source == views::source_name) {
        report::warning(fmt::format("view {} still has some of those rows", table.schema->name.display()),
                        "First delete what they are made from. Otherwise targets keep them, and their next change is "
                        "logged again.");
    } else if (found.leaves_rows && !table.end) {
        report::warning(fmt::format("the source still has some of those rows in {}", table.schema->name.display()),
                        "Delete them there first. Otherwise targets keep them, queries of the log lack them, and "
                        "their next change or copy is logged again.");
    }
    return found.changes;
}

Exit erase_captured(const Arguments& arguments, const ErasureScope& scope, const std::stop_token& stop) {
    Order order{Order::Kind::erase, scope.source, {}, {}, arguments.where};
    std::uint64_t changes = 0;
    std::vector<std::string> left;
    for (const captured::LoggedTable& table : scope.tables) {
        try {
            changes += survey_table(scope, table, arguments.where, stop);
            order.tables.push_back(table.schema->id);
        } catch (const Error& error) {
            if (error.kind() != ErrorKind::usage || order.tables.empty()) throw;
            if (!captured::has_logged_rows(*scope.log, table.schema->id, stop)) continue;
            left.push_back(scope.exact_name_of(table));
            report::warning(fmt::format("{} had that name, but cannot be searched: {}", left.back(), error.message()),
                            error.remedy());
        }
    }
    if (!arguments.dry_run) {
        if (erasure_is_declined(arguments)) return Exit::failed;
        Operator{DataDirectory{arguments.data}, &resolve_address, stop}.give(order);
        report::info(changes > 0 ? (left.empty() ? "Erased." : "Erased from the others.")
                                 : "Nothing in the log matched. A delete may have only its key: to erase that, name "
                                   "the key.");
    }
    if (left.empty()) return Exit::done;
    throw Error{ErrorKind::needs_person,
                fmt::format("those rows may be left in the log, among the changes of {}", join(left)),
                fmt::format("Erase from each with a condition on its own columns: `tailrace erase '{}' --where ..`.",
                            left.front())};
}

}  // namespace

Exit erase_command(const Arguments& arguments) {
    const DataDirectory directory{arguments.data};
    const std::stop_token stop = stop_on_signal(Exit::failed);
    try {
        if (const auto topic = TopicRegistry{directory.topics()}.find(arguments.topic)) {
            for (const std::string& other : TopicStore{directory}.names()) {
                if (other.ends_with("." + arguments.topic))
                    report::warning(
                        fmt::format("{} is the registered topic, and {} is left as it is", arguments.topic, other),
                        "Erase from that too, by its whole name.");
            }
            return erase_published(arguments, *topic, stop);
        }
        if (const std::optional<ErasureScope> scope = ErasureScope::find(directory, arguments.topic, stop))
            return erase_captured(arguments, *scope, stop);
    } catch (const Stopped&) {
        report::info("Stopped before the end. Give the same command again to finish.");
        return Exit::failed;
    }
    throw TopicStore{directory}.unknown_topic(arguments.topic);
}

}  // namespace tailrace::cli
