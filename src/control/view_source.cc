#include "control/view_source.h"

#include <algorithm>
#include <ranges>

#include "base/text.h"
#include "control/catalog.h"
#include "control/source_log.h"
#include "control/split_sink.h"
#include "pipeline/shape.h"
#include "records/properties.h"
#include "views/verify_source.h"

namespace tailrace {

views::Site view_site(const DataDirectory& directory) {
    return {directory.root(), directory.topics(),
            [directory] {
                std::vector<std::string> names;
                for (const SourceRecord& source : Catalog{directory.catalog(), Catalog::Access::read}.sources()) {
                    if (!is_views(source.label)) names.push_back(source.name);
                }
                return names;
            },
            [directory](const std::string& source) { return directory.source(source); },
            [directory](const std::string& source) { return find_source_log(directory, source, {}); }};
}

Endpoint views_endpoint(const DataDirectory& directory) {
    return {.secret_address = views::source_address,
            .label = views::source_address,
            .database = views::source_name,
            .make_source = std::bind_front(&views::make_source, view_site(directory)),
            .make_verify_source = std::bind_front(&views::make_verify_source, view_site(directory))};
}

SyncRequest request_views(const DataDirectory& directory, ResolveAddress resolve) {
    return request_source(directory, views::source_name, {views::source_address}, resolve);
}

TargetRequest request_view_target(const std::string& name, Definition definition, const std::vector<std::string>& views,
                                  ResolveAddress resolve) {
    if (!views.empty()) definition.settings[views_key] = join(views, ",");
    return request_target(name, definition, resolve);
}

TargetRequest request_declared(const views::DeclaredSink& sink, ResolveAddress resolve) {
    if (sink.settings.contains(split_by_setting))
        throw Error{ErrorKind::usage, "split is not for a sink that a migration makes", "Write this sink in YAML."};
    return request_view_target(sink.name, {sink.secret_address, sink.settings, Definition::Origin::file}, sink.views,
                               resolve);
}

std::vector<std::string> sinks_taking(const DataDirectory& directory, const std::string& view) {
    std::vector<std::string> names;
    for (const SinkRecord& sink : Catalog{directory.catalog(), Catalog::Access::read}.sinks_of(views::source_name)) {
        const auto taken = sink.definition.settings.find(views_key);
        if (taken != sink.definition.settings.end() &&
            std::ranges::contains(records::split_on(taken->second, ','), view))
            names.push_back(sink.name);
    }
    return names;
}

void narrow_to_views(TargetRequest& target, std::string_view views) {
    const Shapes given{std::exchange(target.options.shapes, {}), views::source_name};
    for (const auto part : std::views::split(views, ',')) {
        const std::string view{std::string_view{part}};
        const ShapePtr found = given.find({views::schema_name, view});
        TableShape shape = found ? *found : TableShape{};
        shape.source.clear();
        shape.tables = TablePattern::parse_list(view).at(0);
        if (target.endpoint.is_changelog) shape.mode = TableShape::Mode::changelog;
        target.options.shapes.push_back(std::make_shared<const TableShape>(std::move(shape)));
    }
}

void leave_to_views(TargetRequest& target, const std::vector<std::string>& views) {
    for (ShapePtr& shape : target.options.shapes) {
        if (!shape->source.empty() || !std::ranges::contains(views, shape->tables.text())) continue;
        TableShape theirs = *shape;
        theirs.source = views::source_name;
        shape = std::make_shared<const TableShape>(std::move(theirs));
    }
}

}  // namespace tailrace
