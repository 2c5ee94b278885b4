#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "connectors/cassandra/claimed_folders.h"
#include "connectors/cassandra/store.h"
#include "pipeline/source.h"

namespace tailrace::cassandra {

// Where agents put their segments, a folder for each.
inline std::filesystem::path inbox_of(const SourceOptions& options) { return options.folder / "inbox"; }

// How much the fullest cdc_raw holds, and what is wrong with any of them.
SourceHealth health_of_folders(const Address& address, const SourceOptions& options, const NodeSettings& settings);

// The commit logs of all nodes, as one run of mutations.
class Nodes {
public:
    using Wanted = std::function<bool(std::string_view mutation)>;

    Nodes(const Address& address, const SourceOptions& options, const NodeSettings& settings, Store& store,
          Wanted wanted);
    Nodes(const Nodes&) = delete;
    Nodes& operator=(const Nodes&) = delete;
    ~Nodes();

    // Finds what the nodes have made durable. Throws a history gap if a segment has gone unread.
    void look();
    // Hands `take` one mutation of those found, and then counts it as read. The one with the lowest timestamp among
    // each node's next goes first, so that a write which one node has missed keeps its turn. False if there is none.
    bool feed(const std::function<void(std::string_view)>& take);
    // Once all that was found is read: every write that was acknowledged before this has been. So many agents may be
    // silent.
    [[nodiscard]] Stamp read_up_to(std::size_t spare_nodes) const;

    // Frees the segments that were finished by this batch.
    void confirm(std::uint64_t batch);
    [[nodiscard]] Problems warnings() const;

private:
    class Node;

    void sort_out_ledger();
    void save_folders() const;
    [[nodiscard]] bool awaits_agent(const std::filesystem::path& former) const;
    bool try_to_leave(const std::filesystem::path& former);

    const Address& address_;
    const SourceOptions& options_;
    const NodeSettings& settings_;
    Store& store_;
    Wanted wanted_;
    std::map<std::string, std::unique_ptr<Node>> nodes_;
    Folders leaving_;  // They have left the address, and may still be claimed.
    const Clock::time_point started_ = Clock::now();
};

}  // namespace tailrace::cassandra
