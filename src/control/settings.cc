#include "control/settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <limits>

#include "archive/link.h"
#include "base/text.h"
#include "control/dedupe_settings.h"
#include "control/jdbc_shape.h"
#include "control/shape_settings.h"
#include "control/split_sink.h"
#include "events/options.h"
#include "pipeline/split.h"

namespace tailrace {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t smallest_segment = std::uint64_t{4} << 10U;
constexpr std::uint64_t segments_within_disk_limit = 8;
constexpr std::size_t longest_identifier = 63;
constexpr std::uint64_t most_copy_workers = 64;
constexpr std::uint64_t most_readers = 32;
constexpr std::uint64_t most_chunk_rows = 1'000'000;
constexpr std::uint64_t most_rows_per_second = 1'000'000'000;

[[noreturn]] void refuse(SettingText value, std::string_view why, std::string remedy) {
    throw Error{ErrorKind::usage, fmt::format("{} {}", value.label, why), std::move(remedy)};
}

// `words` are in the order of T's values.
template <typename T>
T to_choice(SettingText value, std::initializer_list<std::string> words) {
    const auto* found = std::ranges::find(words, value.text);
    if (found != words.end()) return static_cast<T>(found - words.begin());
    refuse(value, fmt::format("cannot be '{}'", unless_address(value.text)), "Give one of: " + join(words) + ".");
}

bool to_bool(SettingText value) {
    const std::string word = lower_case(value.text);
    if (word == "yes" || word == "on") return true;
    if (word == "no" || word == "off") return false;
    return to_choice<bool>({word, value.label}, {"false", "true"});
}

std::uint64_t to_count(SettingText value, std::uint64_t least, std::uint64_t most) {
    const auto count = parse_number<std::uint64_t>(value.text);
    if (count && *count >= least && *count <= most) return *count;
    refuse(value, fmt::format("cannot be '{}'", unless_address(value.text)),
           fmt::format("Give a whole number from {} to {}, in digits alone.", least, most));
}

std::uint64_t to_size(SettingText value, std::uint64_t least) {
    const std::uint64_t bytes = parse_size(value.text, value.label);
    if (bytes < least) refuse(value, "is too small", fmt::format("Give at least {}.", human_size(least)));
    return bytes;
}

std::chrono::seconds to_period(SettingText value) {
    const std::chrono::seconds period = parse_duration(value.text, value.label);
    if (period < 1s) refuse(value, "is too short", "Give at least 1s.");
    return period;
}

std::string to_identifier(SettingText value) {
    if (value.text.empty() || value.text.size() > longest_identifier || value.text.contains("://")) {
        refuse(value, "is not a name", fmt::format("Give one of 1 to {} bytes.", longest_identifier));
    }
    return std::string{value.text};
}

std::string to_slot(SettingText value) {
    if (value.text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string_view::npos) {
        refuse(value, "cannot name a slot", "Use lower-case letters, digits and underscores.");
    }
    return to_identifier(value);
}

std::vector<TablePattern> to_patterns(SettingText value) {
    if (value.text.contains("://")) {
        throw Error{ErrorKind::usage, "an address stands where tables should",
                    fmt::format("Put the tables after {}.", value.label)};
    }
    return TablePattern::parse_list(value.text);
}

TablePattern to_table(SettingText value) {
    std::vector<TablePattern> patterns = to_patterns(value);
    if (patterns.size() != 1 || !patterns[0].is_exact() || patterns[0].text() == "*") {
        refuse(value, "must name one table", "Give it without a wildcard, as in public.signals.");
    }
    return std::move(patterns[0]);
}

constexpr std::array<std::string_view, 5> event_keys{"format", "topic", "registry", "secret", "unchanged"};

using S = SourceSettings;

constexpr auto for_sources = std::to_array<Setting<S>>({
    {"tables", "--tables", "P,..", "Names and * patterns, with commas between them (default: every table)",
     [](S& all, SettingText value) { all.source.tables.include = to_patterns(value); }},
    {"exclude", "--exclude", "P,..", "Tables to leave out",
     [](S& all, SettingText value) { all.source.tables.exclude = to_patterns(value); }},
    {"exclude_columns", "--exclude-columns", "P,..", "Columns that never reach the log, as TABLE.COLUMN",
     [](S& all, SettingText value) { all.source.concealment.excluded = ColumnPattern::parse_list(value.text); }},
    {"mask", "--mask", "P,..", "Columns whose values reach it as ***",
     [](S& all, SettingText value) {
         for (ColumnPattern& columns : ColumnPattern::parse_list(value.text))
             all.source.concealment.masked.push_back({std::move(columns), {}});
     }},
    {"unmask", "--unmask", "P,..", "Columns that were masked or excluded, and are meant not to be any more",
     [](S& all, SettingText value) { all.source.concealment.unmasked = ColumnPattern::parse_list(value.text); }},
    {"keyless", "--keyless", "WORD", "For tables without a replica identity: refuse (default), skip, insert-only, full",
     [](S& all, SettingText value) {
         all.source.keyless = to_choice<KeylessPolicy>(value, {"refuse", "skip", "insert-only", "full"});
     }},
    {"capture", "--capture", "WORD", "For Postgres: log (default), or triggers, which needs no replication",
     [](S& all, SettingText value) { all.source.capture = to_choice<CaptureMethod>(value, {"log", "triggers"}); }},
    {"slot", "--slot", "NAME", "The replication slot (default: tailrace_ and the source's name)",
     [](S& all, SettingText value) { all.source.slot = to_slot(value); }},
    {"publication.name", "--publication", "NAME", "The publication (default: tailrace_ and the source's name)",
     [](S& all, SettingText value) { all.source.publication = to_identifier(value); }},
    {"publication.manage", "--unmanaged-publication", "false", "The publication is yours, and is never altered",
     [](S& all, SettingText value) { all.source.manage_publication = to_bool(value); }},
    {"snapshot", "--snapshot", "WORD",
     "initial (default); never: no first copy, and take over --slot if it exists; or take-over: it must exist",
     [](S& all, SettingText value) {
         const int choice = to_choice<int>(value, {"initial", "never", "take-over"});
         all.source.skip_first_copy = choice > 0;
         all.source.must_take_over = choice > 1;
     }},
    {"signal_table", "--signal-table", "TABLE", "A table whose rows ask for copies",
     [](S& all, SettingText value) { all.source.signal_table = to_table(value); }},
    {"on_gap", "--on-gap", "WORD", "When the source's history is lost: stop (default) or recopy",
     [](S& all, SettingText value) { all.capture.on_gap = to_choice<GapPolicy>(value, {"stop", "recopy"}); }},
    {"stall_timeout", "--stall-timeout", "TIME", "Restart a stream that stands still for this long (default 60s)",
     [](S& all, SettingText value) {
         all.source.stall_timeout = parse_duration(value.text, value.label);
         if (all.source.stall_timeout < 1s || all.source.stall_timeout > 24h) {
             refuse(value, "is out of range", "Give from 1s to 1d.");
         }
     }},
    {"ack", "--ack", "WORD",
     "The source may forget what the log has (default), or only what all sinks, or the archive, have",
     [](S& all, SettingText value) {
         const int choice = to_choice<int>(value, {"log", "sinks", "archive"});
         all.capture.confirm_for_sinks = choice > 0;
         all.confirms_archived = choice > 1;
     }},
    {"copy_workers", "--copy-workers", "N", "Connections that read a whole copy (default 2)",
     [](S& all, SettingText value) {
         all.capture.copy_workers = static_cast<unsigned>(to_count(value, 1, most_copy_workers));
     }},
    {"chunk_size", "--chunk-size", "ROWS", "Rows in each chunk of a later copy (default 8192)",
     [](S& all, SettingText value) { all.capture.chunk_rows = to_count(value, 1, most_chunk_rows); }},
    {"chunk_rate", "--chunk-rate", "ROWS", "The most rows that such a copy reads in a second (default 0: no limit)",
     [](S& all, SettingText value) { all.capture.chunk_rows_per_second = to_count(value, 0, most_rows_per_second); }},
    {"retention.age", "--retain-age", "TIME", "Free older entries that no sink needs (default 7d)",
     [](S& all, SettingText value) { all.retention.age = parse_duration(value.text, value.label); }},
    {"retention.size", "--retain-size", "SIZE", "Free the oldest such entries past this size (default 16GiB)",
     [](S& all, SettingText value) { all.retention.bytes = to_size(value, 0); }},
    {"disk_limit", "--disk-limit", "SIZE", "Detach a sink that keeps the log above this size (default: never)",
     [](S& all, SettingText value) { all.disk_limit = to_size(value, smallest_segment * segments_within_disk_limit); }},
    {"segment_size", "--segment-size", "SIZE", "The size of the log's files (default 64MiB)",
     [](S& all, SettingText value) { all.log.segment_bytes = to_size(value, smallest_segment); }},
    {"segment_age", "--segment-age", "TIME", "Seal a file once it is this old (default 1h, or 5m with an archive)",
     [](S& all, SettingText value) { all.log.segment_age = to_period(value); }},
    {"archive", "--archive", "ADDRESS", "Move sealed files to s3://bucket/prefix, where they stay readable",
     [](S& all, SettingText value) {
         all.leaves_archive = value.text == "none";
         if (all.leaves_archive) return;
         archive::parse_address(value.text);
         all.archive = value.text;
     }},
    {"retention.local", "--retain-local", "SIZE",
     "Keep archived files for lagging sinks up to this size (default 1GiB)",
     [](S& all, SettingText value) { all.retention.local_bytes = to_size(value, 0); }},
    {"compact_after", "--compact-after", "TIME", "Of older changes, keep only each key's latest (default: never)",
     [](S& all, SettingText value) { all.compact_after = to_period(value); }},
    {"keys_only", "--keys-only", "true", "Log only each change's key, time and kind",
     [](S& all, SettingText value) { all.source.concealment.keys_only = to_bool(value); }},
    {"split", "", "N", "For DynamoDB: readers that share its shards, each of which may be on another worker",
     [](S& all, SettingText value) { all.source.readers.resize(to_count(value, 1, most_readers)); }},
});

template <std::size_t index>
void set_for_events(SinkOptions& all, SettingText value) {
    all.events[std::string(event_keys[index])] = value.text;
}

constexpr auto for_sinks = std::to_array<Setting<SinkOptions>>({
    {"schema", "--schema", "WORD", "What to create at a target: keys (columns, types and key; default), full or none",
     [](SinkOptions& all, SettingText value) {
         all.schema = to_choice<SchemaPolicy>(value, {"keys", "none", "full"});
     }},
    {"state_schema", "--state-schema", "NAME", "Where a target keeps its checkpoint (default tailrace)",
     [](SinkOptions& all, SettingText value) { all.state_schema = to_identifier(value); }},
    {"on_schema_change", "--on-schema-change", "WORD", "When a table's columns change: evolve (default), ignore, stop",
     [](SinkOptions& all, SettingText value) {
         all.on_schema_change = to_choice<SchemaChangePolicy>(value, {"evolve", "ignore", "stop"});
     }},
    {"on_error", "--on-error", "WORD", "When a target refuses a row: stop (default) or park",
     [](SinkOptions& all, SettingText value) { all.on_error = to_choice<ErrorPolicy>(value, {"stop", "park"}); }},
    {"allow_drops", "--allow-drops", "true", "Drop at a target the columns and tables that the source drops",
     [](SinkOptions& all, SettingText value) { all.allow_drops = to_bool(value); }},
    {"write", "--write", "WORD", "For Iceberg: merge-on-read (default) or copy-on-write",
     [](SinkOptions& all, SettingText value) {
         all.write = to_choice<WriteMode>(value, {"merge-on-read", "copy-on-write"});
     }},
    {dedupe_key_setting, "--dedupe-key", "P,..", "Of the rows that are alike in these columns, send only the first",
     [](SinkOptions& all, SettingText value) { all.dedupe.key = to_dedupe_key(value.text, value.label); }},
    {dedupe_within_setting, "--dedupe-within", "TIME", "For how long after that one the others are left out",
     [](SinkOptions& all, SettingText value) { all.dedupe.within = to_dedupe_window(value.text, value.label); }},
    {split_by_setting, "", "WORD",
     "Run as several sinks, each with its share of the tables (table) or of their rows (key)",
     [](SinkOptions& all, SettingText value) {
         all.share.by = to_choice<bool>(value, {"table", "key"}) ? Share::By::key : Share::By::table;
     }},
    {split_parts_setting, "", "N", "How many",
     [](SinkOptions& all, SettingText value) {
         all.share.parts = static_cast<unsigned>(to_count(value, 2, most_parts));
     }},
    {"format", "--format", "WORD", "For events: json (default), json-with-schemas or avro", &set_for_events<0>},
    {"topic", "--topic", "NAME", "For events: each table's topic (default {source}.{schema}.{table})",
     &set_for_events<1>},
    {"registry", "--registry", "URL", "For Avro: a schema registry (default: the built-in one)", &set_for_events<2>},
    {"secret", "--secret", "KEY", "For a webhook: what requests are signed with, as whsec_...", &set_for_events<3>},
    {"unchanged", "--unchanged", "WORD", "For events: fill (default) in a large unchanged value, or send a placeholder",
     &set_for_events<4>},
});

template <typename Options>
Options apply_all(std::span<const Setting<Options>> known, const Settings& settings) {
    Options options;
    for (const Setting<Options>& setting : known) {
        const auto given = settings.find(setting.key);
        if (given != settings.end())
            setting.apply(options, {given->second, setting.flag.empty() ? setting.key : setting.flag});
    }
    return options;
}

}  // namespace

std::span<const Setting<SourceSettings>> source_settings() { return for_sources; }
std::span<const Setting<SinkOptions>> sink_settings() { return for_sinks; }

SourceSettings to_source_settings(const std::string& name, const Settings& settings) {
    SourceSettings all = apply_all(source_settings(), settings);
    all.source.concealment.masked.append_range(to_masks(settings));
    all.source.name = all.capture.name = name;
    all.source.recopies_after_gap = all.capture.on_gap == GapPolicy::recopy;
    if (all.confirms_archived && all.archive.empty())
        throw Error{ErrorKind::usage, "--ack archive needs an archive", "Add --archive s3://bucket/prefix."};
    // Both are for keeping a log for long, which limits that nobody has asked for would undo.
    if (!all.archive.empty() || all.compact_after) {
        if (!settings.contains("retention.age")) all.retention.age = std::chrono::seconds::max();
        if (!settings.contains("retention.size")) all.retention.bytes = std::numeric_limits<std::int64_t>::max();
    }
    // Segments are freed and compacted whole, so a short limit needs young segments, and a small one small segments.
    if (!settings.contains("segment_age")) {
        const std::chrono::seconds limit = std::min(all.retention.age, all.compact_after.value_or(all.retention.age));
        all.log.segment_age = std::clamp<std::chrono::seconds>(limit / 4, 1s, all.archive.empty() ? 60min : 5min);
    }
    if (all.disk_limit) {
        all.log.segment_bytes = std::min(all.log.segment_bytes, *all.disk_limit / segments_within_disk_limit);
        std::uint64_t& on_disk = all.archive.empty() ? all.retention.bytes : all.retention.local_bytes;
        on_disk = std::min(on_disk, *all.disk_limit / 2);
    }
    return all;
}

bool is_for_events(std::string_view key) { return std::ranges::contains(event_keys, key); }

Settings with_references_blanked(Settings settings) {
    for (auto& [key, value] : settings) {
        if (!has_references(value)) {
            value = Definition{{}, {{"text", value}}, Definition::Origin::file}.resolved().settings.at("text");
        } else {
            value = key.contains("transforms.") ? "reference" : "";
        }
    }
    return settings;
}

SinkOptions to_sink_options(const Settings& settings) {
    SinkOptions options = apply_all(sink_settings(), settings);
    options.dedupe = to_dedupe(settings, "");
    if (const auto part = settings.find(split_part_setting); part != settings.end())
        options.share.part = static_cast<unsigned>(to_count({part->second, part->first}, 1, options.share.parts));
    options.shapes = has_jdbc_sinks(settings) ? to_jdbc_shapes(settings) : to_shapes(settings);
    for (const auto& [key, value] : settings) {
        if (key.starts_with("debezium.")) options.events[key] = value;
    }
    if (!options.events.empty()) events::Options::from(options.events);
    return options;
}

}  // namespace tailrace
