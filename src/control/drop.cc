#include "control/drop.h"

#include <fmt/format.h>

#include <algorithm>

#include "archive/link.h"
#include "base/text.h"
#include "control/catalog.h"
#include "control/operator.h"
#include "control/order.h"
#include "control/place_name.h"
#include "control/source_readers.h"
#include "control/split_sink.h"
#include "control/view_editor.h"
#include "control/view_source.h"
#include "topics/registry.h"

namespace tailrace {
namespace {

[[noreturn]] void nothing_to_drop(const DataDirectory& directory, const std::string& name, const Catalog& catalog) {
    std::vector<std::string> names;
    for (const SourceRecord& source : catalog.sources()) names.push_back(source.name);
    for (const SinkRecord& sink : catalog.sinks()) names.push_back(sink.name);
    names.append_range(views::DefinitionFile{directory.root()}.read().names());
    names.append_range(TopicRegistry{directory.topics()}.names());
    // What is not a name may be an address, with its password.
    throw Error{ErrorKind::usage,
                fmt::format("{} has no source or sink {}, and no such registered topic", place_name(directory),
                            is_valid_name(name) ? "named " + name : "of that name"),
                names.empty() ? "Check --data." : "Give one of: " + join(names) + "."};
}

// A source or a sink has the first claim to a name.
bool names_topic(const DataDirectory& directory, const std::string& name) {
    if (!std::ranges::contains(TopicRegistry{directory.topics()}.names(), name)) return false;
    const Catalog catalog{directory.catalog(), Catalog::Access::read};
    return !std::ranges::contains(catalog.sources(), name, &SourceRecord::name) &&
           std::ranges::none_of(catalog.sinks(), [&](const SinkRecord& sink) { return answers_to(sink, name); });
}

// After their source, or a server would bring them back. Any other process may be ending now that it has gone.
void drop_readers(Operator& control, const DataDirectory& directory, const std::string& source) {
    const auto drop_each = [&] {
        for (const std::string& reader : readers_of(directory, source)) control.give({Order::Kind::drop, reader});
    };
    try {
        drop_each();
    } catch (const Error&) {
        drop_each();
    }
}

}  // namespace

bool drop(const DataDirectory& directory, const std::string& name, ResolveAddress resolve,
          const std::function<bool(const std::vector<std::string>&)>& confirm) {
    if (names_topic(directory, name)) {
        if (!confirm({fmt::format("topic {}, with all its rows and its groups' cursors", name)})) return false;
        TopicRegistry{directory.topics()}.drop(name, {});
        return true;
    }
    const ViewEditor editor{directory, resolve, {}};
    if (editor.read().find(name) != nullptr) {
        std::string loss = fmt::format("view {}, with its SQL and its state; its tables at targets stay", name);
        if (const std::vector<std::string> takers = sinks_taking(directory, name); !takers.empty())
            loss += ", and it must be taken out of the `from` of " + join(takers);
        if (!confirm({loss})) return false;
        editor.edit([&](views::Definitions& all) { apply_statement({views::Statement::Kind::drop, {name}}, all); });
        std::ignore = editor.settle();
        return true;
    }
    const Catalog catalog{directory.catalog(), Catalog::Access::read};
    std::vector<SinkRecord> sinks = catalog.sinks();
    std::erase_if(sinks, [&](const SinkRecord& sink) { return !answers_to(sink, name) && sink.source != name; });
    for (const SinkRecord& sink : sinks) {
        if (const std::string whole = whole_name(sink.name, sink.definition); sink.name == name && whole != name)
            throw Error{ErrorKind::usage, fmt::format("{} is a part of sink {}", name, whole),
                        fmt::format("Parts go together: run `tailrace drop {}`.", whole)};
    }
    const bool is_source = catalog.source(name).has_value();
    if (!is_source && sinks.empty()) nothing_to_drop(directory, name, catalog);

    Operator control{directory, resolve, {}};
    std::vector<std::string> losses;
    if (is_source) {
        const SavedSource source = control.sources(name).at(0);
        losses.push_back(source.endpoint.make_source(source.options)->footprint());
        losses.push_back(
            fmt::format("the log in {}, with any changes that no target has yet", directory.log(name).string()));
        if (const std::optional<archive::Link> link = archive::read_link(directory.log(name)))
            losses.back() += fmt::format(", but not its archive at {}", link->address);
        if (const std::vector<std::string> readers = readers_of(directory, name); !readers.empty())
            losses.push_back("its readers and their logs: " + join(readers));
        for (const views::ViewStatus& view : views::read_status(directory.source(views::source_name))) {
            if (std::ranges::contains(view.from, name)) losses.push_back("the input of view " + view.name);
        }
    }
    for (const SinkRecord& sink : sinks) {
        losses.push_back(fmt::format(
            "sink {} and its checkpoint at {}: its tables stay, but only a new copy can follow source {} again",
            sink.name, sink.label, sink.source));
    }
    if (!confirm(losses)) return false;
    if (is_source) {
        control.give({Order::Kind::drop, name});
        drop_readers(control, directory, name);
    } else {
        const auto is_it = [&](const views::DeclaredSink& sink) { return sink.name == name; };
        if (std::ranges::any_of(editor.read().sinks, is_it))
            editor.edit([&](views::Definitions& all) { std::erase_if(all.sinks, is_it); });
        for (const SinkRecord& sink : sinks) control.give({Order::Kind::drop, sink.source, sink.name});
    }
    return true;
}

}  // namespace tailrace
