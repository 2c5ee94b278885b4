#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "connectors/dynamodb/shard_page.h"

// What a source that is split and its readers say to each other. Every time here is by the source's Clock.
namespace tailrace::dynamodb {

// Names one loan of one shard, within a session of the source.
enum class Ticket : std::uint64_t {};

// From the source to a reader, as a notice. Each replaces the last.
struct Orders {
    struct Table {
        SchemaPtr schema;
        std::string stream;
        bool has_both_images = false;
    };
    struct Shard {
        TableId table{};
        std::string id;
        std::string sequence;  // The last that the source has taken, if any.
    };

    std::uint64_t session = 0;
    std::uint64_t settings = 0;  // As digest_of_settings() gives it.
    Clock::time_point posted;
    std::optional<Clock::time_point> goal;  // Someone waits for the shards to have been read up to this.
    std::map<TableId, Table> tables;
    std::map<Ticket, Shard> shards;
};

// A page of a shard. One without records only says how far that has been read.
struct LentPage {
    Ticket ticket{};
    std::string after;     // The sequence number of the record before it, if any was read.
    std::string sequence;  // Of its last record, or else `after`.
    bool ends_shard = false;
    Clock::time_point read_to;  // These two are as in ShardPace.
    Clock::duration lag{};
    std::vector<ItemChange> changes;
};

// From a reader to the source, as a message in the reader's log.
struct Report {
    std::uint64_t session = 0;  // The source's.
    std::uint64_t start = 0;    // Differs each time that the reader starts.
    std::vector<LentPage> pages;
};

// Of all that decides what row a record makes, and when a shard has caught up.
std::uint64_t digest_of_settings(const Address& address, const Concealment& concealment);

// Decoding throws an Error.
std::string encode_orders(const Orders& orders);
Orders decode_orders(std::string_view text);
std::string encode_report(const Report& report);
Report decode_report(std::string_view bytes);

}  // namespace tailrace::dynamodb
