#include "views/inputs.h"

#include <algorithm>
#include <ranges>

#include "base/report.h"
#include "views/definition.h"
#include "views/topic_input.h"

namespace tailrace::views {
namespace {

constexpr std::string_view topic_prefix = "topic:";

bool goes_on_from(const Log& log, const Cursor& cursor) {
    return log.id() == cursor.log && cursor.offset >= log.whole_from() && log.cursor_at(cursor.offset) == cursor;
}

CaptureState state_before(Offset end, const Log& log) {
    CaptureState state = CaptureState::at(log.restart_point_for(end));
    const std::unique_ptr<LogReader> reader = log.read_from(state.offset);
    for (std::optional<StoredFrame> stored; (stored = reader->next()) && stored->offset < end;) {
        const Frame frame = FrameDecoder::decode_without_changes(stored->payload());
        state.offset = stored->offset;
        for (const Mark& mark : frame.marks) state.apply(mark, frame.audience);
    }
    return state;
}

void encode_place(const std::string& name, const Input& input, Encoder& out) {
    out.string(name);
    out.string(input.cursor().log.hex);
    out.number(input.cursor().epoch);
    out.number(input.cursor().offset);
}

std::pair<std::string, Cursor> decode_place(Decoder& in) {
    return {in.string(), Cursor{{in.string()}, in.number<Epoch>(), in.number<Offset>()}};
}

void say_lost(const std::string& name) {
    report::warning("the log of " + name +
                    " does not go on from where the views had got to, so they are worked out anew");
}

}  // namespace

Inputs::Inputs(const Site& site, CachedStore& store, OnTableChange on_table_change)
    : site_(site), store_(store), on_table_change_(std::move(on_table_change)), registry_(site.topics) {}

std::unique_ptr<Input> Inputs::open_topic(const std::string& name, const std::optional<Cursor>& cursor) {
    const std::shared_ptr<RegisteredTopic> topic = registry_.find(name.substr(topic_prefix.size()));
    if (!topic || (cursor && !goes_on_from(topic->log(), *cursor))) return nullptr;
    const std::optional<Cursor> from = cursor ? cursor : topic->log().cursor_at(topic->log().end());
    return from ? std::make_unique<TopicInput>(topic, *from) : nullptr;
}

std::unique_ptr<SourceInput> Inputs::open_source(const std::string& name, const std::optional<Cursor>& cursor,
                                                 std::optional<CaptureState> state) {
    const std::shared_ptr<const Log> log = site_.open_log(name);
    if (!log || (cursor && !goes_on_from(*log, *cursor))) return nullptr;
    if (!state) state = cursor ? state_before(cursor->offset, *log) : CaptureState::read(*log);
    const std::optional<Cursor> from = cursor ? cursor : log->cursor_at(state->offset);
    if (!from) return nullptr;
    auto input = std::make_unique<SourceInput>(name, log, *from, *std::move(state));
    input->on_table_change = std::bind_front(on_table_change_, name);
    return input;
}

void Inputs::save(Encoder& out) const {
    out.number(inputs_.size());
    for (const auto& [name, input] : inputs_) {
        encode_place(name, *input, out);
        const SourceInput* its = source(name);
        if (its == nullptr) continue;
        out.string(its->state().encode());
        out.number(its->mirrors.size());
        for (const auto& [table, mirror] : its->mirrors) mirror.save(out);
    }
}

bool Inputs::restore(Decoder& in) {
    const std::size_t count = in.count();
    for (std::size_t left = count; left > 0; --left) {
        const auto [name, cursor] = decode_place(in);
        std::unique_ptr<Input> input;
        if (name.starts_with(topic_prefix)) {
            input = open_topic(name, cursor);
        } else {
            std::unique_ptr<SourceInput> its =
                open_source(name, cursor, CaptureState::at({cursor.offset, in.string()}));
            for (std::size_t tables = in.count(); tables > 0; --tables) {
                Mirror mirror{store_, in};
                if (its) its->mirrors.emplace(mirror.schema()->id, mirror);
                if (!its) mirror.release();
            }
            input = std::move(its);
        }
        if (!input) say_lost(name);
        if (input) inputs_[name] = std::move(input);
    }
    return inputs_.size() == count;
}

void Inputs::outline(Encoder& out) const {
    out.number(inputs_.size());
    for (const auto& [name, input] : inputs_) encode_place(name, *input, out);
}

bool Inputs::open_as_outlined(Decoder& in) {
    const std::size_t count = in.count();
    for (std::size_t left = count; left > 0; --left) {
        const auto [name, cursor] = decode_place(in);
        std::unique_ptr<Input> input =
            name.starts_with(topic_prefix) ? open_topic(name, cursor) : open_source(name, cursor);
        if (!input) say_lost(name);
        if (input) inputs_[name] = std::move(input);
    }
    return inputs_.size() == count;
}

bool Inputs::look_for_changes() {
    bool any = false;
    for (const std::string& name : std::vector<std::string>{std::from_range, std::views::keys(inputs_)}) {
        std::unique_ptr<Input>& input = inputs_.at(name);
        bool goes_on = false;
        if (name.starts_with(topic_prefix)) {
            std::unique_ptr<Input> now = open_topic(name, input->cursor());
            goes_on = now != nullptr;
            if (now && now->columns_of({}) != input->columns_of({})) {
                input = std::move(now);
                any = true;
            }
        } else if (const std::unique_ptr<Log> log = site_.open_log(name)) {
            goes_on = log->id() == input->cursor().log && input->cursor().offset >= log->whole_from();
        }
        if (goes_on) continue;
        say_lost(name);
        close(name);
        any = true;
    }
    return any;
}

World Inputs::world() const {
    World world = read_world(
        site_, [&](const std::string& name) { return source(name) != nullptr ? &source(name)->state() : nullptr; });
    world.columns_of = [this, others = std::move(world.columns_of)](const std::string& topic) {
        const Input* input = find({Inlet::Kind::topic, topic});
        return input != nullptr ? *input->columns_of({}) : others(topic);
    };
    return world;
}

void Inputs::open(const std::set<Inlet>& inlets, const std::stop_token& stop) {
    std::map<std::string, std::vector<TableId>> lacking;
    for (const Inlet& inlet : inlets) {
        if (inlet.kind == Inlet::Kind::view) continue;
        if (find(inlet) == nullptr) {
            std::unique_ptr<Input> input =
                inlet.kind == Inlet::Kind::topic ? open_topic(inlet.log(), {}) : open_source(inlet.owner, {});
            if (!input) continue;
            if (inlet.kind != Inlet::Kind::topic && !needed_by_views(site_.folder_of(inlet.owner), input->cursor().log))
                note_need(site_.folder_of(inlet.owner), Cursor{input->cursor().log, {}, input->log().begin()});
            inputs_[inlet.log()] = std::move(input);
        }
        if (inlet.kind == Inlet::Kind::table && mirror(inlet) == nullptr && find(inlet)->columns_of(inlet))
            lacking[inlet.owner].push_back(inlet.table);
    }
    for (const auto& [name, tables] : lacking) source(name)->add_mirrors(tables, store_, stop);
}

void Inputs::close(const std::string& name) {
    if (SourceInput* its = source(name)) {
        for (auto& [table, mirror] : its->mirrors) mirror.release();
        if (name != source_name) note_need(site_.folder_of(name), std::nullopt);
    }
    inputs_.erase(name);
}

void Inputs::keep_only(const std::set<Inlet>& inlets) {
    for (const std::string& name : std::vector<std::string>{std::from_range, std::views::keys(inputs_)}) {
        if (std::ranges::none_of(
                inlets, [&](const Inlet& inlet) { return inlet.kind != Inlet::Kind::view && inlet.log() == name; }))
            close(name);
        SourceInput* its = source(name);
        if (its == nullptr) continue;
        for (auto each = its->mirrors.begin(); each != its->mirrors.end();) {
            const bool is_kept =
                inlets.contains({Inlet::Kind::table, name, each->first}) && its->state().find(each->first) != nullptr;
            if (!is_kept) each->second.release();
            each = is_kept ? std::next(each) : its->mirrors.erase(each);
        }
    }
}

Input* Inputs::find(const Inlet& inlet) const {
    const auto found = inlet.kind == Inlet::Kind::view ? inputs_.end() : inputs_.find(inlet.log());
    return found != inputs_.end() ? found->second.get() : nullptr;
}

SourceInput* Inputs::source(const std::string& name) const {
    return dynamic_cast<SourceInput*>(find({Inlet::Kind::table, name}));
}

Mirror* Inputs::mirror(const Inlet& inlet) const {
    SourceInput* its = inlet.kind == Inlet::Kind::table ? source(inlet.owner) : nullptr;
    return its != nullptr && its->mirrors.contains(inlet.table) ? &its->mirrors.at(inlet.table) : nullptr;
}

std::vector<Input*> Inputs::all() const {
    return {std::from_range, std::views::transform(inputs_, [](const auto& each) { return each.second.get(); })};
}

std::vector<std::string> Inputs::sources() const {
    std::vector<std::string> names{std::from_range, std::views::keys(inputs_)};
    std::erase_if(names, [](const std::string& name) { return name.starts_with(topic_prefix) || name == source_name; });
    return names;
}

Places Inputs::places() const {
    Places places;
    for (const Input* input : all()) places[input->cursor().log.hex] = input->cursor().offset;
    return places;
}

Places Inputs::ends() const {
    Places ends;
    for (const Input* input : all()) ends[input->cursor().log.hex] = input->log().end();
    return ends;
}

Clock::duration Inputs::lag() const {
    const Timestamp now = wall_time();
    Timestamp oldest = now;
    for (Input* input : all()) oldest = std::min(oldest, input->next_time(input->log().end()).value_or(now));
    return now - oldest;
}

void Inputs::wait(Clock::duration timeout, Clock::duration pace, const std::stop_token& stop) {
    if (inputs_.empty()) sleep_for(timeout, stop);
    if (inputs_.size() == 1) inputs_.begin()->second->wait(timeout, stop);
    const auto deadline = Clock::now() + timeout;
    const std::vector<Input*> inputs = all();
    const auto is_behind = [](const Input* input) { return input->cursor().offset < input->log().end(); };
    while (inputs.size() > 1 && Clock::now() < deadline && std::ranges::none_of(inputs, is_behind))
        sleep_for(pace, stop);
}

bool Inputs::see_to_copies(const DeskOf& desk_of) {
    bool any_complete = false;
    for (const std::string& name : sources()) {
        SourceInput& its = *source(name);
        if (!std::ranges::all_of(std::views::values(its.mirrors), &Mirror::is_complete))
            any_complete |= its.see_to_copies(desk_of(name).get());
    }
    return any_complete;
}

void Inputs::note_needs(const Places& earlier) const {
    for (const std::string& name : sources()) {
        Cursor from = source(name)->cursor();
        if (const auto found = earlier.find(from.log.hex); found != earlier.end())
            from.offset = std::min(from.offset, found->second);
        note_need(site_.folder_of(name), from);
    }
}

}  // namespace tailrace::views
