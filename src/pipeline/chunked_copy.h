#pragma once

#include <deque>
#include <future>
#include <memory>

#include "pipeline/capture.h"
#include "pipeline/chunk_reader.h"
#include "pipeline/recorder.h"

namespace tailrace {

// What the parts of one attempt at capture share.
struct CaptureParts {
    const Source& source;
    SourceSession& session;
    Recorder& recorder;
    const CaptureOptions& options;
    SharedProgress& progress;

    [[nodiscard]] const CaptureState& state() const { return recorder.state(); }
    [[nodiscard]] bool has_passed(const Position& position) const {
        return !source.is_before(state().position, position);
    }
};

// A failure of a copy's own connection, which leaves the stream unharmed.
struct CopyFailure : Error {
    explicit CopyFailure(const Error& error) : Error(error) {}
};

KeyText key_text(const ChunkReader& reader, const TableSchema& schema, const Row& row);

// Carries one queued copy on from where the log has it. The source is read on another thread, so no call waits for it.
// All that it holds can be dropped at any time.
class ChunkedCopy {
public:
    ChunkedCopy(const CaptureParts& parts, CopyId id);
    ~ChunkedCopy();

    enum class Step : std::uint8_t {
        waiting,
        progressed,
        table_changed,  // The catalog needs a look. Make another to go on.
        start_over,     // Make another to go on.
        ended,
    };
    // Between transactions, while the copy is in the queue. Throws CopyFailure.
    Step step();
    // A streamed batch of its table.
    void take(const ChangeBatch& batch);

    [[nodiscard]] CopyId id() const { return id_; }

private:
    enum class Stage : std::uint8_t { fresh, waiting_out_writers, waiting_for_stream, begun, reading };

    struct Chunk {
        SchemaPtr schema;
        ChunkRead read;
        std::vector<ChangeBatch> rows;
        KeyText last_key;
        Clock::time_point read_at = Clock::now();
    };

    [[nodiscard]] const CopyJob& job() const { return *parts_.state().find(id_); }
    [[nodiscard]] const CapturedTable& table() const { return *parts_.state().find(job().table); }
    void prepare();
    void wait_out(bool all_running);
    void begin();
    bool collect();
    void read_ahead();
    bool is_due(const Chunk& chunk);
    void append(const Chunk& chunk);
    void end();
    void forget_seen_changes();

    const CaptureParts& parts_;
    const CopyId id_;
    Stage stage_ = Stage::fresh;
    Position begin_after_;

    std::deque<Chunk> ready_;
    std::function<bool(const Transaction&)> seen_by_all_;  // By each read that is not yet appended.
    std::vector<ChangeBatch> streamed_;
    std::size_t streamed_bytes_ = 0;

    Offset appended_{};
    Clock::time_point next_append_;
    Clock::time_point nudged_;

    std::stop_source stop_;
    std::unique_ptr<ChunkReader> reader_;
    std::future<std::optional<Chunk>> task_;  // At most one uses the reader. A wait gives no chunk.
};

}  // namespace tailrace
