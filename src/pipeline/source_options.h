#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/concealment.h"

namespace tailrace {

class CaptureDesk;

// What to do with a table whose updates and deletes would not say which row they touched.
enum class KeylessPolicy : std::uint8_t { refuse, skip, insert_only, full };

// How changes are learned of.
enum class CaptureMethod : std::uint8_t { log, triggers };

// Where a source that is split meets one of its readers, which is a source too, and may be on another worker.
struct ReaderLink {
    std::string name;
    std::filesystem::path orders;  // A notice, from the source to the reader.
    std::filesystem::path log;     // The reader's.
};

struct SourceOptions {
    std::string name;
    TableFilter tables;
    KeylessPolicy keyless = KeylessPolicy::refuse;
    std::string slot;         // Empty: named after the source.
    std::string publication;  // Likewise.
    bool manage_publication = true;
    // The tables of the first start get no copy, and a slot that was named and exists already is taken over.
    bool skip_first_copy = false;
    bool must_take_over = false;               // With that: it is an error if there is no such slot.
    std::optional<TablePattern> signal_table;  // Without a wildcard.
    std::filesystem::path spool;               // A folder for the stream to wait in during a whole copy. Empty: none.
    bool recopies_after_gap = false;           // Then a survey reports a gap in the history as a warning.
    std::chrono::seconds stall_timeout{60};    // How long a stream may stand still for no reason.
    Concealment concealment;
    // For a source that reads other sources' logs. Null for one that is not being captured.
    std::function<std::shared_ptr<CaptureDesk>(const std::string& source)> desk_of;
    CaptureMethod capture = CaptureMethod::log;
    std::filesystem::path folder;  // Its own in the data directory, for what it must keep beside the log.
    std::vector<ReaderLink> readers;
    std::optional<ReaderLink> as_reader;
};

}  // namespace tailrace
