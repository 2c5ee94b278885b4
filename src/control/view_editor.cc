#include "control/view_editor.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/error_code.h"
#include "base/text.h"
#include "control/claims.h"
#include "control/names.h"
#include "control/operator.h"
#include "control/order.h"
#include "control/view_source.h"
#include "topics/registry.h"

namespace tailrace {
namespace {

using views::Definitions;
using views::ViewDefinition;

// The views that differ, and those whose SQL so much as mentions one of them.
std::set<std::string> views_in_question(const Definitions& before, const Definitions& after) {
    std::set<std::string> names;
    for (const Definitions* all : {&before, &after}) {
        for (const ViewDefinition& view : all->views) {
            const ViewDefinition* other = (all == &before ? after : before).find(view.name);
            if (other == nullptr || !other->computes_as(view)) names.insert(view.name);
        }
    }
    for (std::size_t known = 0; std::exchange(known, names.size()) < names.size();) {
        for (const ViewDefinition& view : after.views) {
            const std::string sql = lower_case(view.sql);
            if (std::ranges::any_of(names, [&](const std::string& name) { return sql.contains(name); }))
                names.insert(view.name);
        }
    }
    return names;
}

std::variant<views::CompiledPtr, Error> try_compile(views::Compiler& compiler, const std::string& view) {
    try {
        return compiler.compile(view);
    } catch (const Error& error) {
        if (error.kind() != ErrorKind::usage) throw;
        return error;
    }
}

Error no_such_view(const std::string& name, const Definitions& definitions) {
    const std::optional<std::string> near = nearest(name, definitions.names());
    return {ErrorKind::usage, fmt::format("there is no view {}", unless_address(name)),
            near ? fmt::format("Did you mean {}?", *near) : "`tailrace status` lists those that there are.",
            error_code::not_found};
}

Definitions with_files(Definitions definitions, const Configuration& files) {
    for (const Configuration::View& view : files.views) definitions.put(view.definition);
    return definitions;
}

}  // namespace

ViewEditor::ViewEditor(DataDirectory directory, ResolveAddress resolve, std::stop_token stop)
    : directory_(std::move(directory)), resolve_(resolve), stop_(std::move(stop)) {}

Definitions ViewEditor::read() const { return views::DefinitionFile{directory_.root()}.read(); }

ViewDefinition ViewEditor::find(const std::string& view) const {
    const Definitions all = read();
    const ViewDefinition* found = all.find(view);
    if (found == nullptr) throw no_such_view(view, all);
    return *found;
}

views::World ViewEditor::world(const std::vector<SyncRequest>& sources) const {
    views::World world = views::read_world(view_site(directory_));
    survey(sources, world);
    return world;
}

void ViewEditor::survey(const std::vector<SyncRequest>& sources, views::World& world) const {
    for (const SyncRequest& source : sources) {
        if (is_views(source.endpoint.label)) continue;
        const Survey survey = source.make_source()->survey(captured_state(directory_, source.name()),
                                                           is_being_run(directory_, source.name()), stop_);
        world.is_complete &= !survey.instance.empty() && std::ranges::all_of(survey.problems, &Problem::is_warning);
        if (survey.tables.empty()) continue;
        std::erase_if(world.tables, [&](const views::KnownTable& table) { return table.source == source.name(); });
        for (const SchemaPtr& table : survey.tables) world.tables.push_back({source.name(), table});
    }
}

std::optional<Error> ViewEditor::name_is_taken(const std::string& view) const {
    const Catalog catalog{directory_.catalog(), Catalog::Access::read};
    const std::optional<SourceRecord> owner = catalog.source(views::source_name);
    if ((owner && !is_views(owner->label)) ||
        std::ranges::contains(catalog.sinks(), std::string{views::source_name}, &SinkRecord::name)) {
        return Error{ErrorKind::usage,
                     "views need the name `views`, which a source or a sink of this data directory has",
                     "Use another data directory, or make that one anew under another name."};
    }
    const char* taker = catalog.source(view)                                              ? "source"
                        : std::ranges::contains(catalog.sinks(), view, &SinkRecord::name) ? "sink"
                        : TopicRegistry{directory_.topics()}.find(view)                   ? "topic"
                                                                                          : nullptr;
    if (taker == nullptr) return std::nullopt;
    return Error{ErrorKind::usage, fmt::format("its name is taken by a {}", taker), "Give the view another."};
}

ViewEditor::Faults ViewEditor::check(const Definitions& before, const Definitions& after,
                                     const views::World& world) const {
    Faults faults;
    views::Compiler then{before.views, world};
    views::Compiler now{after.views, world};
    for (const std::string& name : views_in_question(before, after)) {
        const ViewDefinition* view = after.find(name);
        const ViewDefinition* old = before.find(name);
        if (view == nullptr) continue;
        if (const std::optional<Error> taken = old == nullptr ? name_is_taken(name) : std::nullopt)
            faults.emplace(name, *taken);
        if (old != nullptr && old->computes_as(*view)) {
            // One that has failed already stands in the way of nothing.
            const auto earlier = try_compile(then, name);
            if (std::holds_alternative<Error>(earlier)) continue;
            for (const ViewDefinition& read : std::get<views::CompiledPtr>(earlier)->definitions) {
                if (after.find(read.name) == nullptr)
                    faults.emplace(name,
                                   Error{ErrorKind::usage, "it reads view " + read.name, "Drop or replace it first."});
            }
        }
        const auto compiled = try_compile(now, name);
        const auto* error = std::get_if<Error>(&compiled);
        if (error != nullptr && (world.is_complete || error->code() != error_code::not_found))
            faults.emplace(name, *error);
    }
    return faults;
}

ViewEditor::Faults ViewEditor::check_edit(const Definitions& before, const Definitions& after,
                                          const std::vector<SyncRequest>& sources) const {
    if (views_in_question(before, after).empty()) return {};
    views::World known = world();
    known.is_complete = true;
    Faults faults = check(before, after, known);
    if (faults.empty() || sources.empty()) return faults;
    survey(sources, known);
    return check(before, after, known);
}

void ViewEditor::edit(const std::function<void(Definitions&)>& change, const std::vector<SyncRequest>& sources) const {
    const auto checked = [&](Definitions& definitions) {
        const Definitions before = definitions;
        change(definitions);
        const Faults faults = check_edit(before, definitions, sources);
        if (!faults.empty()) throw faults.begin()->second.within("view " + faults.begin()->first);
    };
    // What is refused leaves no directory behind.
    if (Definitions none; !directory_.exists()) checked(none);
    views::DefinitionFile{directory_.root()}.edit(checked);
}

std::vector<views::ViewStatus> ViewEditor::settle() const {
    Operator{directory_, resolve_, stop_}.give({Order::Kind::catch_up, views::source_name});
    return views::read_status(directory_.source(views::source_name));
}

std::vector<views::OperatorLine> ViewEditor::explain(const ViewDefinition& view) const {
    Definitions all = read();
    if (view.sql.empty() && !view.name.empty()) {
        if (all.find(view.name) == nullptr) throw no_such_view(view.name, all);
        if (auto details = views::read_details(directory_.source(views::source_name), view.name))
            return std::move(details->operators);
    } else {
        std::erase_if(all.views, [&](const ViewDefinition& other) { return other.name == view.name; });
        all.views.push_back(view);
    }
    const views::World known = world();
    return views::explain(*views::Compiler{all.views, known}.compile(view.name));
}

bool ViewEditor::differs_from(const Configuration& files) const {
    const Definitions stored = files.views.empty() ? Definitions{} : read();
    return with_files(stored, files) != stored;
}

void ViewEditor::take_files(Configuration& files, const views::World& world, bool stores) const {
    const auto take = [&](Definitions& definitions) {
        Definitions after = with_files(definitions, files);
        // For a check, what the directory has must still fit the sources too.
        Definitions before = definitions;
        if (!stores) std::erase_if(before.views, [&](const ViewDefinition& view) { return files.has_view(view.name); });
        const Faults faults = check(before, after, world);
        for (const auto& [name, error] : faults) {
            const auto filed =
                std::ranges::find(files.views, name, [](const auto& each) { return each.definition.name; });
            const Error named = error.within("view " + name);
            files.errors.push_back(filed != files.views.end() ? named.within(filed->place) : named);
        }
        if (faults.empty()) definitions = std::move(after);
    };
    if (Definitions stored = read(); !stores || !directory_.exists()) take(stored);
    if (stores && files.errors.empty()) views::DefinitionFile{directory_.root()}.edit(take);
}

bool apply_statement(const views::Statement& statement, Definitions& definitions) {
    const std::string& name = statement.view.name;
    const bool exists = definitions.find(name) != nullptr;
    if (statement.kind == views::Statement::Kind::drop) {
        if (!exists && !statement.is_lenient) throw no_such_view(name, definitions);
        return std::erase_if(definitions.views, [&](const ViewDefinition& view) { return view.name == name; }) > 0;
    }
    if (exists && statement.is_lenient) return false;
    if (exists && !statement.replaces)
        throw Error{ErrorKind::usage, fmt::format("there is a view {} already", name),
                    "To change it, write CREATE OR REPLACE."};
    definitions.put(statement.view);
    return true;
}

}  // namespace tailrace
