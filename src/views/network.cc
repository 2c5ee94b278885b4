#include "views/network.h"

#include <algorithm>
#include <ranges>

namespace tailrace::views {
namespace {

void encode_offsets(const Places& places, Encoder& out) {
    out.number(places.size());
    for (const auto& [log, offset] : places) {
        out.string(log);
        out.number(offset);
    }
}

Places decode_offsets(Decoder& in) {
    Places places;
    for (std::size_t left = in.count(); left > 0; --left) {
        const std::string log = in.string();
        places[log] = in.number<Offset>();
    }
    return places;
}

bool reads_view(const View& reader, const std::string& view) {
    return reader.built && reader.built->inlets.contains({Inlet::Kind::view, view});
}

}  // namespace

Network::Network(const Site& site, CachedStore& store, const Recorder& recorder, std::stop_token stop)
    : store_(store),
      recorder_(recorder),
      stop_(std::move(stop)),
      inputs_(site, store, std::bind_front(&Network::on_table_change, this)) {}

void Network::encode_places_of(const View& view, Encoder& out) {
    encode_offsets(view.filled_from, out);
    encode_offsets(view.published_at, out);
    out.number(view.inlets.size());
    for (const Inlet& inlet : view.inlets) {
        out.number(inlet.kind);
        out.string(inlet.owner);
        out.number(inlet.table);
    }
}

void Network::decode_places_of(View& view, Decoder& in) {
    view.filled_from = decode_offsets(in);
    view.published_at = decode_offsets(in);
    for (std::size_t inlets = in.count(); inlets > 0; --inlets)
        view.inlets.insert({in.choice(Inlet::Kind::topic), in.string(), in.number<TableId>()});
}

void Network::save(Encoder& out) {
    inputs_.save(out);
    out.number(views_.size());
    for (View* view : in_order()) {
        out.string(encode_definitions({{view->wanted}}));
        out.number(view->result != nullptr);
        if (view->result) view->result->save(out);
        encode_places_of(*view, out);
        out.number(view->built != nullptr);
        if (!view->built) continue;
        out.string(encode_definitions({view->built->definitions}));
        out.string(view->built->fingerprint);
        out.number(view->first_space);
        out.number(view->built->dataflow->workshop.shelves.size());
    }
}

bool Network::restore(Decoder& in) {
    const bool has_all_inputs = inputs_.restore(in);
    const World world = inputs_.world();
    for (std::size_t left = in.count(); left > 0; --left) {
        const ViewDefinition wanted = decode_definitions(in.view()).views.at(0);
        View& view = views_[wanted.name] = {wanted};
        if (in.number() != 0) view.result = Result::restore(store_, in);
        decode_places_of(view, in);
        if (in.number() == 0) continue;
        CompiledPtr compiled = compile_again(decode_definitions(in.view()).views, world);
        const std::string fingerprint = in.string();
        const auto first = in.number<Space>();
        const std::size_t spaces = in.number();
        if (compiled && compiled->fingerprint == fingerprint && fits(*compiled)) {
            attach(view, std::move(compiled), first);
        } else {
            store_.release(first, spaces);
        }
    }
    rewire();
    return has_all_inputs;
}

std::vector<View*> Network::in_order() {
    std::vector<View*> all{std::from_range, std::views::transform(views_, [](auto& each) { return &each.second; })};
    std::ranges::stable_sort(all, {},
                             [](const View* view) { return view->built ? view->built->definitions.size() : 0; });
    return all;
}

View* Network::find(TableId table) {
    const auto found = std::ranges::find_if(views_, [&](const auto& each) { return each.second.table() == table; });
    return found != views_.end() ? &found->second : nullptr;
}

std::set<Inlet> Network::inlets_in_use() const {
    std::set<Inlet> inlets;
    for (const auto& [name, view] : views_) {
        inlets.insert_range(view.inlets);
        if (view.next) inlets.insert_range(view.next->inlets);
    }
    return inlets;
}

std::optional<std::vector<Column>> Network::columns_of(const Inlet& inlet) const {
    if (const Input* input = inputs_.find(inlet)) return input->columns_of(inlet);
    const auto view = inlet.kind == Inlet::Kind::view ? views_.find(inlet.owner) : views_.end();
    return view != views_.end() && view->second.built ? std::optional{view->second.built->columns} : std::nullopt;
}

bool Network::fits(const Compiled& view) const {
    return std::ranges::all_of(view.dataflow->scans, [&](Scan* scan) {
        const std::optional<std::vector<Column>> columns = columns_of(scan->inlet());
        return columns && scan->fit(*columns) &&
               (scan->inlet().kind != Inlet::Kind::table || inputs_.mirror(scan->inlet()) != nullptr);
    });
}

bool Network::is_as_wanted(const Compiled& built) const {
    const auto is_unchanged = [&](const ViewDefinition& each) {
        return views_.contains(each.name) && views_.at(each.name).wanted.computes_as(each);
    };
    return std::ranges::all_of(built.definitions, is_unchanged) &&
           std::ranges::none_of(built.bare_names, [&](const std::string& name) { return views_.contains(name); });
}

void Network::define(const std::vector<ViewDefinition>& wanted) {
    for (auto each = views_.begin(); each != views_.end();) {
        if (std::ranges::contains(wanted, each->first, &ViewDefinition::name)) {
            ++each;
            continue;
        }
        take_down(each->second);
        if (each->second.result) each->second.result->release();
        each = views_.erase(each);
        has_changed_ = true;
    }
    std::set<std::string> changed;
    for (const ViewDefinition& definition : wanted) {
        ViewDefinition& known = views_[definition.name].wanted;
        if (!known.computes_as(definition) || known.attempt != definition.attempt) changed.insert(definition.name);
        known = definition;
    }
    // It may have been one that it reads that broke it.
    for (auto& each : views_) {
        View& view = each.second;
        const auto is_named = [&](const std::string& other) {
            return other == view.name() || view.wanted.sql.contains(other);
        };
        if (std::ranges::any_of(changed, is_named)) view.breakdown.reset();
    }
    needs_compiling_ = true;
    rewire();
}

CompiledPtr Network::compile_again(const std::vector<ViewDefinition>& definitions, const World& world) {
    Compiler compiler{definitions, world, inlets_in_use()};
    for (const ViewDefinition& other : std::span{definitions}.subspan(1)) {
        const auto found = views_.find(other.name);
        if (found != views_.end() && found->second.built && found->second.built->definition().computes_as(other))
            compiler.reuse(found->second.built);
    }
    try {
        return compiler.compile(definitions.front().name);
    } catch (const Error& error) {
        if (error.kind() != ErrorKind::usage) throw;
        return nullptr;
    }
}

void Network::compile() {
    std::vector<ViewDefinition> wanted;
    std::vector<View*> outdated;
    for (auto& [name, view] : views_) {
        wanted.push_back(view.wanted);
        view.next.reset();
        view.refusal.reset();
        if (!view.breakdown && (!view.built || !is_as_wanted(*view.built))) outdated.push_back(&view);
    }
    if (outdated.empty()) return;
    const World world = inputs_.world();
    knows_all_tables_ = world.is_complete;
    Compiler compiler{wanted, world, inlets_in_use()};
    for (auto& [name, view] : views_) {
        if (view.built && is_as_wanted(*view.built)) compiler.reuse(view.built);
    }
    for (View* view : outdated) {
        if (stop_.stop_requested()) throw Stopped{};
        try {
            view->next = compiler.compile(view->name());
        } catch (const Error& error) {
            if (error.kind() != ErrorKind::usage) throw;
            view->refusal = error;
        }
    }
}

bool Network::bring_up_to_date() {
    if (std::exchange(needs_compiling_, false)) {
        compile();
        inputs_.keep_only(inlets_in_use());
    }
    if (build_what_is_ready()) {
        inputs_.keep_only(inlets_in_use());
        has_changed_ = true;
    }
    return std::exchange(has_changed_, false);
}

bool Network::read(const Places& ends, const std::function<bool()>& goes_on) {
    const bool had_any = read_in_time_order(inputs_.all(), ends, flow_, goes_on);
    take_down_broken();
    return had_any;
}

// One whose operators would be the same goes on, though a type that it passes on may have a new label.
void Network::check_built(const std::function<bool(const View&)>& is_affected) {
    needs_compiling_ = true;
    std::optional<World> world;
    std::set<std::string> checked;
    for (View* view : in_order()) {
        const auto reads = [&](const std::string& other) { return reads_view(*view, other); };
        if (!is_affected(*view) && std::ranges::none_of(checked, reads)) continue;
        view->breakdown.reset();
        if (!view->built) continue;
        checked.insert(view->name());
        if (!world) world = inputs_.world();
        const CompiledPtr now = compile_again(view->built->definitions, *world);
        const ResultShape& before = view->result->shape();
        ResultShape after = now ? shape_after(before, *now) : ResultShape{};
        if (!now || now->fingerprint != view->built->fingerprint || after.generation != before.generation ||
            !fits(*view->built)) {
            take_down(*view);
            continue;
        }
        Compiled same = *now;
        same.dataflow = view->built->dataflow;
        view->built = std::make_shared<const Compiled>(std::move(same));
        view->result->set_shape(std::move(after));
    }
    rewire();
}

void Network::on_table_change(const std::string& source, TableId table) {
    check_built([&](const View& view) {
        return view.inlets.contains({Inlet::Kind::table, source, table}) ||
               view.inlets.contains({Inlet::Kind::changes, source, table});
    });
}

void Network::look_at_inputs() {
    if (inputs_.look_for_changes()) check_built([](const View& /*any*/) { return true; });
}

void Network::attach(View& view, CompiledPtr compiled, Space first) {
    view.built = std::move(compiled);
    view.first_space = first;
    view.inlets = view.built->inlets;
    view.built->dataflow->attach(store_, first, *view.result);
    view.result->faults = &view.built->dataflow->workshop.faults;
}

// The caller wires the rest anew.
void Network::take_down(View& view) {
    if (!view.built) return;
    store_.release(view.first_space, view.built->dataflow->workshop.shelves.size());
    view.built.reset();
    view.result->faults = nullptr;
    view.result->discard();
    needs_compiling_ = true;
    for (auto& [name, other] : views_) {
        if (reads_view(other, view.name())) take_down(other);
    }
}

void Network::take_down_broken() {
    bool any = false;
    for (auto& [name, view] : views_) {
        if (!view.built || !view.built->dataflow->breakdown) continue;
        view.breakdown = view.built->dataflow->breakdown;
        take_down(view);
        any = true;
    }
    if (any) rewire();
}

void Network::wire(Flow& flow, const std::vector<View*>& views) {
    flow.clear();
    for (const View* view : views)
        flow.add(view->name(), *view->built->dataflow, [&](const Inlet& inlet) { return *columns_of(inlet); });
    flow.settle_order();
    for (const View* view : views) view->result->readers = flow.find({Inlet::Kind::view, view->name()});
}

void Network::rewire() {
    std::vector<View*> built = in_order();
    std::erase_if(built, [](const View* view) { return !view->built; });
    wire(flow_, built);
}

}  // namespace tailrace::views
