#pragma once

#include <mutex>

#include "pipeline/lull.h"
#include "pipeline/state_copy.h"
#include "views/network.h"
#include "views/position.h"
#include "views/tickets.h"

namespace tailrace::views {

// Keeps a data directory's views current, into one recorder. Driven by one thread, but for copy().
class Engine {
public:
    // Takes up the saved state, and brings it to where the log is.
    Engine(const Site& site, DeskOf desk_of, Recorder& recorder, std::stop_token stop);
    // Saves the state, unless a round was cut short.
    ~Engine();

    // Reads what has come, and records what that changes as one transaction. False if there was nothing to do.
    bool run_round();
    void wait(Clock::duration timeout);
    [[nodiscard]] Clock::duration lag() const { return lag_; }
    Tickets& tickets() { return tickets_; }

    // A view has become able or unable to be copied.
    [[nodiscard]] bool has_news_of_copies() const { return has_news_of_copies_; }
    void take_news_of_copies() { has_news_of_copies_ = false; }
    [[nodiscard]] bool cannot_copy(TableId table) const { return !can_be_copied_.contains(table); }
    // Call before copy(), which is for any thread while nothing else is called.
    void prepare_copies();
    void copy(TableId table, RowReceiver& rows);

private:
    [[nodiscard]] std::filesystem::path folder() const { return site_.folder_of(source_name); }
    [[nodiscard]] std::filesystem::path state_folder() const { return folder() / "state"; }

    // These are in recovery.cc.
    struct Saved;
    struct Outline;
    [[nodiscard]] bool log_goes_on_from(const Cursor& cursor) const;
    void open_state(const std::function<void()>& once_closed);
    void discard_state();
    // Each gives where the state stands, or nothing if it is empty.
    std::optional<Saved> take_up_state(const std::optional<Outline>& outline);
    std::optional<Saved> take_up_elsewhere(const Outline& outline, std::optional<Saved> own);
    void recover();
    // Until `visit` returns false.
    void for_each_round_after(const Saved& saved, const std::function<bool(const Standing&, Offset)>& visit);
    void replay(const Standing& standing, Offset entry, LogReader& reader);
    void begin_era();
    void save();
    void leave_outline(const Saved& saved);

    void look_around();
    void judge();
    [[nodiscard]] bool is_announced(const View& view) const;
    [[nodiscard]] bool needs_copy(const View& view) const;
    void announce();
    void publish();
    void note_published(View& view);
    void serve_tickets();
    [[nodiscard]] bool has_work_in_sight();
    void tell(bool at_once);

    const Site& site_;
    const DeskOf desk_of_;
    Recorder& recorder_;
    const std::stop_token stop_;
    const std::unique_ptr<Log> log_;
    DefinitionFile definitions_;
    std::unique_ptr<CachedStore> store_;
    std::optional<Network> network_;
    std::uint64_t round_;
    Tickets tickets_;

    const bool is_restored_ = is_state_restored(state_folder());
    std::string era_;
    std::optional<StateStamp> stamp_;  // Of the last save, if it is restored.
    StateCopier copier_{state_folder()};

    bool is_between_rounds_ = false;
    bool has_unsaved_changes_ = false;
    Places saved_places_;
    Offset saved_at_{};
    Clock::time_point last_save_ = Clock::now();
    Interval look_at_definitions_{std::chrono::milliseconds{50}};
    Interval look_at_inputs_{std::chrono::seconds{2}};
    Interval try_again_{Clock::duration{}};
    Clock::duration retry_pause_{};
    Interval tell_status_{std::chrono::milliseconds{250}};
    Interval tell_details_{std::chrono::seconds{2}};
    std::optional<std::vector<ViewStatus>> told_;
    bool are_details_told_ = false;
    Lull lull_;
    Clock::duration lag_{};

    std::set<TableId> can_be_copied_;
    bool has_news_of_copies_ = false;
    std::mutex copy_mutex_;
};

}  // namespace tailrace::views
