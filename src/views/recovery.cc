// The log is the truth, and the state trails it. Each round that had anything to read is one entry, whose position says
// how far each input had been read. The state is saved every few seconds, and after a crash it is brought forward:
//
//   saved at round 40, log ends at round 43
//   for rounds 41, 42, 43: read the inputs as far as that round had, and tell each result what the log got from it
//
// Nothing is published meanwhile. A stream then drops what it has made again. A table takes the log's word for what was
// published, so if the second run should differ from the first, the next round sends the difference.
//
// This needs the same views to be running on both runs, so the state is also saved after any is built or dropped,
// before anything of it is published. Such a save begins an era.
//
// In a cluster the last save may be on another worker's disk. So each save also leaves an outline among the common
// files: the era, the places and the views, without their rows. Any state of that era will do, be it an old one of this
// worker's or a copy. With none, the views are built again as the outline has them (outline.cc), and brought forward.
#include <algorithm>

#include "base/random.h"
#include "base/report.h"
#include "log/common_files.h"
#include "views/engine.h"

namespace tailrace::views {
namespace {

constexpr std::uint64_t state_format = 1;
constexpr std::size_t era_digits = 16;
constexpr const char* outline_file = "state-outline";

}  // namespace

// It starts both the state's summary and the outline.
struct Engine::Saved {
    Cursor cursor;
    std::uint64_t round = 0;

    static Saved decode(Decoder& in) {
        in.expect_version(state_format, "the state of the views");
        return {{{in.string()}, in.number<Epoch>(), in.number<Offset>()}, in.number()};
    }

    void encode(Encoder& out) const {
        out.number(state_format);
        out.string(cursor.log.hex);
        out.number(cursor.epoch);
        out.number(cursor.offset);
        out.number(round);
    }
};

// outline := saved era network
struct Engine::Outline {
    Saved saved;
    std::string era;
    std::string network;

    static std::optional<Outline> decode(const common::Contents& bytes, const LogId& log) {
        if (!bytes) return std::nullopt;
        Decoder in{*bytes};
        Outline outline{Saved::decode(in), in.string(), in.string()};
        return outline.saved.cursor.log == log ? std::optional{std::move(outline)} : std::nullopt;
    }
};

bool Engine::log_goes_on_from(const Cursor& cursor) const {
    return cursor.offset >= log_->whole_from() && log_->cursor_at(cursor.offset) == cursor;
}

void Engine::open_state(const std::function<void()>& once_closed) {
    network_.reset();
    store_.reset();
    era_.clear();
    if (once_closed) once_closed();
    store_ = std::make_unique<CachedStore>(state_folder());
    network_.emplace(site_, *store_, recorder_, stop_);
}

void Engine::discard_state() {
    open_state([&] { std::filesystem::remove_all(state_folder()); });
}

std::optional<Engine::Saved> Engine::take_up_state(const std::optional<Outline>& outline) {
    const std::string summary = store_->summary();
    if (summary.empty()) return std::nullopt;
    Decoder in{summary};
    Saved saved = Saved::decode(in);
    if (log_goes_on_from(saved.cursor)) {
        const bool has_all_inputs = network_->restore(in);
        if (in.remaining() > 0) era_ = in.string();
        const bool is_the_last = !outline || saved.cursor.offset >= outline->saved.cursor.offset;
        if (is_the_last || (era_ == outline->era && has_all_inputs)) return saved;
    } else if (!outline) {
        report::warning("the state of the views does not belong to their log, so they are worked out anew");
    }
    discard_state();
    return std::nullopt;
}

std::optional<Engine::Saved> Engine::take_up_elsewhere(const Outline& outline, std::optional<Saved> own) {
    const std::optional<StateStamp> copy = copier_.newest();
    const bool is_better = copy && copy->era == outline.era && (!own || copy->cursor.offset > own->cursor.offset) &&
                           log_goes_on_from(copy->cursor);
    if (const auto fetched = is_better ? copier_.fetch(stop_) : std::nullopt) {
        open_state([&] { CachedStore::adopt(*fetched, state_folder()); });
        own = take_up_state(outline);
    }
    if (own || !log_goes_on_from(outline.saved.cursor)) return own;

    report::info("views: rebuilding their state from the logs");
    Offset next_round = recorder_.state().offset;
    for_each_round_after(outline.saved, [&](const Standing& /*standing*/, Offset entry) {
        next_round = entry;
        return false;
    });
    Decoder in{outline.network};
    network_->rebuild(in, *log_, next_round);
    return outline.saved;
}

void Engine::recover() {
    std::optional<Outline> outline;
    if (is_restored_) {
        // From here on, a former owner's saves all stand before ours.
        recorder_.expect_unfenced();
        outline = Outline::decode(common::read(folder() / outline_file), log_->id());
    } else {
        recorder_.drain();
    }
    try {
        open_state({});
    } catch (const Error& error) {
        if (!outline) throw;
        report::warning(error.message() + "; it will be restored");
        discard_state();
    }
    std::optional<Saved> saved = take_up_state(outline);
    if (outline) saved = take_up_elsewhere(*outline, saved);
    if (!saved) return;
    saved_places_ = network_->inputs().places();
    saved_at_ = saved->cursor.offset;

    const std::unique_ptr<LogReader> behind = log_->read_from(saved_at_);
    for_each_round_after(*saved, [&](const Standing& standing, Offset entry) {
        replay(standing, entry, *behind);
        return true;
    });
    if (is_restored_) save();
}

void Engine::for_each_round_after(const Saved& saved, const std::function<bool(const Standing&, Offset)>& visit) {
    std::uint64_t round = saved.round;
    const std::unique_ptr<LogReader> reader = log_->read_from(saved.cursor.offset);
    while (const std::optional<StoredFrame> last = reader->next()) {
        if (!last->ends_entry) continue;
        const Standing standing = Standing::decode(FrameDecoder::decode_without_changes(last->payload()).position);
        if (std::exchange(round, standing.round) < standing.round && !visit(standing, last->offset)) return;
    }
}

void Engine::replay(const Standing& standing, Offset entry, LogReader& reader) {
    Places ends;
    for (const Input* input : network_->inputs().all()) {
        const Log& log = input->log();
        const std::string& id = input->cursor().log.hex;
        const Offset end = standing.inputs.contains(id) ? standing.inputs.at(id) : Offset{};
        // A cluster's log may have entries that this worker learns of only by asking.
        ends[id] = end <= log.end() || log.cursor_at(end) ? end : log.end();
    }
    network_->read(ends, [&] { return !stop_.stop_requested(); });
    if (stop_.stop_requested()) throw Stopped{};
    has_unsaved_changes_ = true;

    FrameDecoder decoder;
    for (bool ends_entry = false; !ends_entry;) {
        const StoredFrame stored = reader.next().value();
        if (stored.offset < entry) continue;
        ends_entry = stored.ends_entry;
        for (const ChangeBatch& batch : decoder.decode(stored.bytes, stored.size).batches) {
            View* view = network_->find(batch.schema->id);
            if (view == nullptr || !view->result || view->result->shape().since > entry) continue;
            view->result->recall(batch);
            // Even one that is not running now must not send those events again.
            for (auto& [log, offset] : view->published_at) {
                if (standing.inputs.contains(log)) offset = standing.inputs.at(log);
            }
        }
    }
}

void Engine::begin_era() {
    era_.clear();
    save();
}

void Engine::save() {
    recorder_.drain();
    const Saved saved{log_->cursor_at(recorder_.state().offset).value(), round_};
    const Cursor& end = saved.cursor;
    if (era_.empty()) era_ = random_hex(era_digits);
    Buffer summary;
    Encoder out{summary};
    saved.encode(out);
    network_->save(out);
    out.string(era_);
    store_->save(summary.view());
    leave_outline(saved);  // On one machine too, which may yet be moved into a cluster.

    Places needed = saved_places_ = network_->inputs().places();
    for (const View* view : network_->in_order()) {
        for (const auto& [log, offset] : view->published_at) {
            if (needed.contains(log)) needed[log] = std::min(needed[log], offset);
        }
    }
    network_->inputs().note_needs(needed);
    needed.try_emplace(end.log.hex, end.offset);
    note_need(folder(), Cursor{end.log, {}, needed.at(end.log.hex)});
    if (is_restored_) stamp_ = {end, era_, std::move(needed)};
    saved_at_ = end.offset;
    has_unsaved_changes_ = false;
    last_save_ = Clock::now();
}

void Engine::leave_outline(const Saved& saved) {
    Buffer network;
    Encoder of_network{network};
    network_->outline(of_network);
    Buffer bytes;
    Encoder out{bytes};
    saved.encode(out);
    out.string(era_);
    out.string(network.view());
    common::edit(folder() / outline_file, folder() / "state-outline.lock", [&](common::Contents& stored) {
        const std::optional<Outline> last = Outline::decode(stored, saved.cursor.log);
        if (!last || last->saved.cursor.offset <= saved.cursor.offset) stored = std::string(bytes.view());
    });
}

}  // namespace tailrace::views
