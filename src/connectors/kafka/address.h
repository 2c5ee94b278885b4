#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace tailrace::kafka {

// kafka://[user:password@]broker:port[,...][?name=value&...]
struct Address {
    static bool recognises(std::string_view text) { return text.starts_with("kafka://"); }
    // Throws a usage Error, which never repeats a value.
    explicit Address(std::string text);

    std::string label;
    std::map<std::string, std::string> client;  // librdkafka's settings, with secrets.
    std::string transactional_id;

    // For a cluster of workers.
    std::string cluster = "tailrace";  // What its topics and groups start with.
    int replicas = 0;                  // Of the topics that it makes. Zero: one on each broker, up to three.

    // For a source.
    std::vector<std::string> topics;  // Names with * for any text.
    std::string topics_regex;
    std::string registry;
    std::vector<std::string> skipped_records;  // As topic:partition:offset.
    bool infers_schemas = false;
    bool skips_truncates = false;
    bool drops_nanoseconds = false;
    bool names_by_topic = false;  // A table is named after all of its topic.
};

}  // namespace tailrace::kafka
