#pragma once

#include <filesystem>

#include "events/sink.h"

namespace tailrace::events {

// A target that cannot keep its ledger, which is then a file in the data directory, or a record of the cluster.
class TargetWithLocalLedger : public Target {
public:
    // `label` tells it from the source's other targets.
    explicit TargetWithLocalLedger(const std::string& label) : name_("sink-" + short_name(label)) {}

    Ledger read_ledger(const Feed& feed, const std::stop_token& stop) override;
    void remove_ledger(const Feed& feed) override;

protected:
    [[nodiscard]] std::filesystem::path ledger_file(const Feed& feed) const { return feed.folder / name_; }

private:
    std::string name_;
};

// Beside a ledger's file: its Receipts, and what was sent last and may have had no answer.
inline std::filesystem::path receipts_file(const std::filesystem::path& ledger) { return ledger.string() + ".taken"; }
inline std::filesystem::path unanswered_file(const std::filesystem::path& ledger) { return ledger.string() + ".sent"; }

// Texts by key, in a file on this machine's disk. It is empty if there is no file, and durable once written.
Ledger read_ledger_file(const std::filesystem::path& file);
void write_ledger_file(const std::filesystem::path& file, const Ledger& ledger);

// One session's hold on its ledger. In a cluster the newest takes it over, and earlier ones then throw a passing Error.
// Make it before reading the files beside it: it removes them if another worker has had the ledger since.
class LocalLedger {
public:
    explicit LocalLedger(std::filesystem::path file);

    [[nodiscard]] const Ledger& all() const { return ledger_; }
    // Durable on return.
    void edit(const LedgerEdits& edits);
    // By what this worker has heard so far.
    void check_held() const;

private:
    void check_holder(const std::optional<std::string>& stored) const;

    std::filesystem::path file_;
    std::string holder_;  // Empty outside a cluster.
    Ledger ledger_;
};

// For a target that takes only JSON.
Problems refuse_other_formats(const Options& options, std::string_view target);

}  // namespace tailrace::events
