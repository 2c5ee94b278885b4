#include "control/split_sink.h"

#include <fmt/format.h>

#include "base/text.h"
#include "pipeline/split.h"
#include "pipeline/verify_side.h"

namespace tailrace {
namespace {

[[noreturn]] void refuse(std::string problem, std::string remedy) {
    throw Error{ErrorKind::usage, std::move(problem), std::move(remedy)};
}

std::string part_name(const std::string& whole, unsigned part) { return fmt::format("{}_{}", whole, part); }

void check_split(const TargetRequest& target) {
    const SinkOptions& options = target.options;
    const Share& share = options.share;
    if (share.by == Share::By::none || share.parts == 0)
        refuse(fmt::format("split has no `{}`", share.parts == 0 ? "parts" : "by"),
               "Give both, as in `split: {by: table, parts: 4}`.");
    if (target.endpoint.finest_split == Share::By::none)
        refuse("split is for Postgres and MySQL targets", "Leave it out.");
    if (share.by > target.endpoint.finest_split)
        refuse("only a Postgres target can be split by key", "Give `by: table`.");
    if (options.schema == SchemaPolicy::full)
        refuse("`schema: full` cannot go with split, since constraints would span the parts", "Leave one of them out.");
    if (share.by == Share::By::key && options.on_schema_change == SchemaChangePolicy::ignore)
        refuse("`on_schema_change: ignore` cannot go with a split by key",
               "Give `stop`, or list the `columns` to send.");
    if (share.part == 0 && !is_valid_name(part_name(target.name, share.parts)))
        refuse("the name is too long for the numbers of its parts",
               fmt::format("Use up to {} characters.", longest_name - part_name({}, share.parts).size()));
}

// A part's settings have these as plain values, even if the user gave references.
Share share_of(const SinkRecord& sink) {
    const Settings& settings = sink.definition.settings;
    if (!settings.contains(split_part_setting)) return {};
    return to_sink_options({*settings.find(split_by_setting), *settings.find(split_parts_setting)}).share;
}

}  // namespace

void take_share(TargetRequest& target) {
    const Share share = target.options.share;
    if (share == Share{}) return;
    check_split(target);
    if (share.part == 0) return;
    std::vector<ShapePtr>& shapes = target.options.shapes;
    if (shapes.empty())
        shapes.push_back(std::make_shared<const TableShape>(TableShape{.tables = TablePattern::parse_list("*").at(0)}));
    for (ShapePtr& given : shapes) {
        TableShape shape = *given;
        shape.share = share;
        given = std::make_shared<const TableShape>(std::move(shape));
    }
    Endpoint& endpoint = target.endpoint;
    endpoint.label += fmt::format(", part {} of {}", share.part, share.parts);
    endpoint.make_sink = [whole = endpoint.make_sink, share](SinkOptions options) {
        return as_part(whole(std::move(options)), share);
    };
    endpoint.make_verify_target = [whole = endpoint.make_verify_target, share](
                                      const SinkOptions& options, const Feed& feed, const std::stop_token& stop) {
        return whole(options, feed_of_part(feed, share), stop);
    };
}

std::vector<TargetRequest> parts_of(const TargetRequest& whole, ResolveAddress resolve) {
    const Share& share = whole.options.share;
    if (share == Share{}) return {whole};
    Definition definition = whole.definition;
    definition.settings[std::string(split_by_setting)] = share.by == Share::By::key ? "key" : "table";
    definition.settings[std::string(split_parts_setting)] = std::to_string(share.parts);
    std::vector<TargetRequest> parts;
    parts.reserve(share.parts);
    for (unsigned part = 1; part <= share.parts; ++part) {
        definition.settings[std::string(split_part_setting)] = std::to_string(part);
        parts.push_back(request_target(part_name(whole.name, part), definition, resolve));
    }
    return parts;
}

void expect_same_split(const TargetRequest& whole, const std::vector<SinkRecord>& known) {
    const Share& share = whole.options.share;
    for (const SinkRecord& sink : known) {
        const std::string owner = whole_name(sink.name, sink.definition);
        if (const Share had = share_of(sink); owner == whole.name && had != share) {
            refuse(fmt::format("it has run {}, and the rows at its target are held that way",
                               had == Share{} ? "without `split`" : "split " + describe_split(had)),
                   fmt::format("Go back to that. To copy everything again, run `tailrace drop {}` and empty its tables "
                               "at the target.",
                               owner));
        }
        bool has_name = sink.name == whole.name;
        for (unsigned part = 1; part <= share.parts; ++part) has_name |= sink.name == part_name(whole.name, part);
        if (has_name && owner != whole.name) {
            refuse(fmt::format("the name {} is taken by sink {}", sink.name, owner),
                   fmt::format("Give another name, or run `tailrace drop {}` first.", owner));
        }
    }
}

std::string whole_name(const std::string& name, const Definition& definition) {
    return definition.settings.contains(split_part_setting) ? name.substr(0, name.rfind('_')) : name;
}

}  // namespace tailrace
