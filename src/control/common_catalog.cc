#include "control/common_catalog.h"

#include <algorithm>
#include <ranges>

#include "control/claims.h"
#include "control/cluster_encoding.h"
#include "log/common_files.h"

namespace tailrace {
namespace {

std::string entry_key(const std::string& source) { return "sources/" + source + "/catalog"; }

Commons::Value encode_entry(const CommonCatalog::Entry& entry) {
    if (!entry.source && entry.sinks.empty()) return std::nullopt;
    return wire::message([&](Encoder& out) {
        out.number(entry.source.has_value());
        if (const std::optional<SourceRecord>& source = entry.source) {
            wire::put(out, source->definition);
            out.string(source->label);
            out.string(source->feed.log.hex);
            out.string(source->feed.source_identity);
            out.number(source->paused);
        }
        out.number(entry.sinks.size());
        for (const auto& [name, sink] : entry.sinks) {
            out.string(name);
            wire::put(out, sink.definition);
            out.string(sink.label);
            out.number(sink.durable_offset);
            out.number(sink.paused);
            wire::put(out, sink.paused_tables);
            out.number(sink.detached);
            out.number(sink.absent);
        }
    });
}

}  // namespace

std::optional<CommonCatalog> CommonCatalog::at(const std::filesystem::path& path) {
    const CommonPlace place = common_place(path);
    return place ? std::optional{CommonCatalog{*place.commons, DataDirectory{path.parent_path()}}} : std::nullopt;
}

CommonCatalog::Entry CommonCatalog::decode(const std::string& source, const Commons::Value& bytes) const {
    Entry entry;
    if (!bytes) return entry;
    Decoder in = wire::open(*bytes);
    if (in.choice(true)) {
        entry.source = {source, wire::take_definition(in), in.string(), {{in.string()}, in.string()}, in.choice(true)};
        entry.source->feed.source_name = source;
        entry.source->feed.folder = directory_.source(source);
    }
    for (auto left = in.count(); left > 0; --left) {
        SinkRecord sink{in.string(),         source,          wire::take_definition(in), in.string(),
                        in.number<Offset>(), in.choice(true), wire::take_tables(in),     in.choice(true),
                        in.choice(true)};
        entry.sinks[sink.name] = sink;
    }
    return entry;
}

CommonCatalog::Entry CommonCatalog::entry(const std::string& source) const {
    return decode(source, commons_->read(entry_key(source)));
}

std::vector<SourceRecord> CommonCatalog::sources() const {
    std::vector<SourceRecord> all;
    for (const std::string& name : common::list(directory_.sources())) {
        if (std::optional<SourceRecord> source = entry(name).source) all.push_back(*std::move(source));
    }
    std::ranges::sort(all, {}, &SourceRecord::name);
    return all;
}

std::vector<SinkRecord> CommonCatalog::sinks() const {
    std::vector<SinkRecord> all;
    for (const std::string& source : common::list(directory_.sources())) all.append_range(sinks_of(source));
    std::ranges::sort(all, {}, [](const SinkRecord& sink) { return std::tie(sink.name, sink.source); });
    return all;
}

std::vector<SinkRecord> CommonCatalog::sinks_of(const std::string& source) const {
    return {std::from_range, std::views::values(entry(source).sinks)};
}

void CommonCatalog::put_offsets(const std::vector<SinkRecord>& sinks) const {
    std::set<std::string> sources;
    for (const SinkRecord& sink : sinks) sources.insert(sink.source);
    for (const std::string& source : sources) {
        edit(source, [&](Entry& entry) {
            for (const SinkRecord& sink : sinks) {
                if (sink.source == source && entry.sinks.contains(sink.name))
                    entry.sinks.at(sink.name).durable_offset = sink.durable_offset;
            }
        });
    }
}

void CommonCatalog::edit(const std::string& source, const std::function<void(Entry&)>& change) const {
    commons_->edit(entry_key(source), [&](Commons::Value& bytes) {
        // Only a worker can have lost it. `move` writes a source that a worker may have claimed meanwhile.
        const bool is_worker = commons_->notice(heartbeat_prefix + own_worker_id()).has_value();
        if (const auto claim = read_claim(*commons_, source); is_worker && claim && claim->worker_id != own_worker_id())
            throw no_longer_ours(source);
        Entry entry = decode(source, bytes);
        change(entry);
        bytes = encode_entry(entry);
    });
}

}  // namespace tailrace
