#include "views/engine.h"

#include <algorithm>
#include <ranges>

namespace tailrace::views {
namespace {

using namespace std::chrono_literals;

// A backlog is published in steps, so that readers see progress.
constexpr auto longest_round = 500ms;
constexpr auto save_period = 10s;
// When only the places have moved, which lets retention free the logs.
constexpr auto idle_save_period = 60s;
// A missing table is looked for in the logs of all sources.
constexpr auto shortest_retry_pause = 500ms;
constexpr auto longest_retry_pause = 30s;
constexpr auto brief_wait = 2ms;
constexpr auto wait_in_lull = 50ms;

}  // namespace

Engine::Engine(const Site& site, DeskOf desk_of, Recorder& recorder, std::stop_token stop)
    : site_(site),
      desk_of_(desk_of ? std::move(desk_of)
                       : [](const std::string& /*source*/) { return std::shared_ptr<CaptureDesk>{}; }),
      recorder_(recorder),
      stop_(std::move(stop)),
      log_(site.open_log(source_name)),
      definitions_(site.root),
      round_(Standing::decode(recorder.state().position).round),
      tickets_(Standing::decode(recorder.state().position).ticket, desk_of_) {
    recover();
    is_between_rounds_ = true;
}

Engine::~Engine() {
    try {
        if (is_between_rounds_ && (has_unsaved_changes_ || network_->inputs().places() != saved_places_)) save();
        if (is_between_rounds_) tell(true);
    } catch (const std::exception&) {
        // The next start brings the state forward from the last save.
    }
}

void Engine::look_around() {
    if ((look_at_definitions_.due() || tickets_.any_waiting() || !told_) && definitions_.has_changed()) {
        network_->define(definitions_.read().views);
        lull_.end();
        try_again_.postpone(retry_pause_ = shortest_retry_pause);
    }
    if (look_at_inputs_.due()) network_->look_at_inputs();
    const auto is_refused = [](const View* view) { return view->refusal.has_value(); };
    if (try_again_.due() && std::ranges::any_of(network_->in_order(), is_refused)) {
        network_->try_again();
        retry_pause_ = std::clamp<Clock::duration>(retry_pause_ * 2, shortest_retry_pause, longest_retry_pause);
        try_again_.postpone(network_->knows_all_tables() ? retry_pause_ : shortest_retry_pause);
    }
    const auto sources = [&] {
        const bool are_all_built = std::ranges::all_of(
            network_->in_order(), [](const View* view) { return view->built && !view->next && !view->refusal; });
        return are_all_built && told_ ? network_->inputs().sources() : site_.sources();
    };
    if (tickets_.ask(sources)) {
        network_->look_at_inputs();
        network_->try_again();
        tickets_.set_goal(network_->inputs().ends());
    }
}

bool Engine::run_round() {
    is_between_rounds_ = false;
    Inputs& inputs = network_->inputs();
    look_around();
    const Places before = inputs.places();
    const auto deadline = Clock::now() + longest_round;
    const bool had_any =
        network_->read(inputs.ends(), [&] { return Clock::now() < deadline && !stop_.stop_requested(); });
    const bool has_moved = inputs.places() != before;
    const bool made_do = inputs.see_to_copies(desk_of_);
    const bool has_changed = network_->bring_up_to_date() || made_do;
    if (has_changed) begin_era();

    judge();
    announce();
    const auto can_publish = [&](const View* view) {
        return view->status.state == ViewState::streaming && view->result->has_news() && !needs_copy(*view);
    };
    const bool publishes = had_any || std::ranges::any_of(network_->in_order(), can_publish);
    if (publishes) publish();
    for (View* view : network_->in_order()) note_published(*view);
    if (publishes || has_changed) {
        lull_.end();
        are_details_told_ = false;
    }
    lag_ = has_moved ? inputs.lag() : Clock::duration{};

    const bool has_drifted = inputs.places() != saved_places_ || recorder_.state().offset != saved_at_;
    const auto age = Clock::now() - last_save_;
    if ((has_unsaved_changes_ && age >= save_period) || (has_drifted && age >= idle_save_period)) save();
    if (stamp_) copier_.offer(*stamp_, std::bind_front(&CachedStore::copy_to, store_.get()));
    serve_tickets();
    tell(false);
    is_between_rounds_ = true;
    return has_moved || publishes || has_changed;
}

void Engine::wait(Clock::duration timeout) {
    if (tickets_.any_waiting()) timeout = brief_wait;
    network_->inputs().wait(timeout, lull_.has_set_in() ? wait_in_lull : brief_wait, stop_);
}

bool Engine::is_announced(const View& view) const {
    const CapturedTable* logged = recorder_.state().find(view.table());
    if (logged == nullptr || !view.result) return false;
    return logged->note == view.result->shape().generation &&
           logged->schema->version == view.result->shape().schema->version;
}

bool Engine::needs_copy(const View& view) const {
    const CapturedTable* logged = recorder_.state().find(view.table());
    return logged == nullptr || logged->needs_copy;
}

// Goes by what the log lacks, so that a crash neither loses a mark nor repeats one.
void Engine::announce() {
    std::set<TableId> known;
    std::set<TableId> can_be_copied;
    for (const View* view : network_->in_order()) {
        known.insert(view->table());
        const bool is_streaming = view->status.state == ViewState::streaming;
        if (is_streaming && !is_announced(*view)) {
            const ResultShape& shape = view->result->shape();
            const CapturedTable* logged = recorder_.state().find(view->table());
            if (logged != nullptr && logged->note != shape.generation)
                recorder_.mark(mark::TableStale{view->table(), "the view has been worked out anew"});
            if (logged != nullptr) recorder_.mark(mark::TableAltered{logged->schema, shape.schema, shape.generation});
            if (logged == nullptr) recorder_.mark(mark::TableDefined{shape.schema, 0, shape.generation});
        }
        if (is_announced(*view) && (is_streaming || !needs_copy(*view))) can_be_copied.insert(view->table());
    }
    std::vector<TableId> dropped{std::from_range, std::views::keys(recorder_.state().tables)};
    std::erase_if(dropped, [&](TableId table) { return known.contains(table); });
    for (const TableId table : dropped) recorder_.mark(mark::TableDropped{table});
    has_news_of_copies_ |= can_be_copied != can_be_copied_;
    can_be_copied_ = std::move(can_be_copied);
}

void Engine::publish() {
    const Position position = Standing{++round_, tickets_.served(), network_->inputs().places()}.encode();
    recorder_.begin({std::to_string(round_), position, wall_time()});
    for (const View* view : network_->in_order()) {
        if (view->status.state == ViewState::streaming && !needs_copy(*view) && view->result->has_news())
            view->result->publish(recorder_);
    }
    recorder_.commit(position);
    recorder_.end_entry();
    has_unsaved_changes_ = true;
}

void Engine::note_published(View& view) {
    if (view.status.state != ViewState::streaming || !view.built->is_stream || view.result->has_news()) return;
    view.published_at.clear();
    for (const Inlet& inlet : view.inlets) {
        const Input* input = inlet.is_stream() ? network_->inputs().find(inlet) : nullptr;
        if (input != nullptr) view.published_at[input->cursor().log.hex] = input->cursor().offset;
    }
}

bool Engine::has_work_in_sight() {
    for (const View* view : network_->in_order()) {
        if (view->status.state == ViewState::streaming && (needs_copy(*view) || view->result->has_news())) return true;
        const CompiledPtr& compiled = view->next ? view->next : view->built;
        const std::optional<Network::Wait> wait = compiled ? network_->awaited_input(*compiled) : std::nullopt;
        if (wait && !wait->refusal && wait->source != source_name && desk_of_(wait->source)) return true;
    }
    const SourceInput* own = network_->inputs().source(source_name);
    return network_->needs_compiling() ||
           (own != nullptr && (recorder_.has_content() || own->cursor().offset < recorder_.state().offset));
}

void Engine::serve_tickets() {
    if (!tickets_.is_within(network_->inputs().places()) || has_work_in_sight()) return;
    tell(true);
    tickets_.serve();
    Standing standing = Standing::decode(recorder_.state().position);
    standing.ticket = tickets_.served();
    recorder_.advance(standing.encode());
    has_news_of_copies_ = true;
}

// What was published before the copy must not be recalled after a crash, since the copy replaces it.
void Engine::prepare_copies() {
    is_between_rounds_ = false;
    bool any = false;
    for (const View* view : network_->in_order()) {
        if (!needs_copy(*view) || cannot_copy(view->table()) || view->result->shape().is_stream) continue;
        view->result->begin_afresh();
        any = true;
    }
    any ? begin_era() : recorder_.drain();
    is_between_rounds_ = true;
}

void Engine::copy(TableId table, RowReceiver& rows) {
    const std::scoped_lock lock{copy_mutex_};
    network_->find(table)->result->copy(*log_, log_->end(), rows);
}

}  // namespace tailrace::views
