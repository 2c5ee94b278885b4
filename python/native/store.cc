#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <mutex>

#include "base/text.h"
#include "change/row_gatherer.h"
#include "cli/cluster.h"
#include "control/dedupe_settings.h"
#include "log/commons.h"
#include "native/answer.h"
#include "native/bindings.h"
#include "native/capsules.h"
#include "native/process_local.h"
#include "native/unlocked.h"

namespace tailrace::python {
namespace {

namespace nb = nanobind;

using Text = std::optional<std::string>;

// tailrace._store.SubscribeOptions
using GivenDedupe = std::tuple<std::vector<std::string>, std::string>;
using GivenOptions = std::tuple<Text, std::optional<std::uint64_t>, Text, bool, bool, std::optional<GivenDedupe>>;

SubscribeOptions subscribe_options(const GivenOptions& given) {
    const auto& [predicate, from, group, with_offsets, replay_only, dedupe] = given;
    return {.predicate = predicate.value_or(""),
            .from = from.transform([](std::uint64_t offset) { return Offset{offset}; }),
            .group = group,
            .with_offsets = with_offsets ? WithOffsets::yes : WithOffsets::no,
            .replay_only = replay_only,
            .dedupe = dedupe ? to_dedupe(std::get<0>(*dedupe), std::get<1>(*dedupe)) : Dedupe{}};
}

// A forked child inherits its parent's mounts without the threads that serve them.
void join_cluster_of(const std::filesystem::path& root) {
    static std::atomic<pid_t> joined_in = 0;
    static std::mutex joining;
    if (!real_file_system().size_of(cluster_link(root))) return;
    if (pid_t first = 0; !joined_in.compare_exchange_strong(first, process_id()) && first != process_id()) {
        throw Error{ErrorKind::usage, "this process was forked from one that had opened a worker's data directory",
                    "Connect to a worker's http:// address, or start processes with the `spawn` method."};
    }
    const Unlocked unlocked;
    const std::scoped_lock lock{joining};
    if (!common_place(root)) cli::mount_cluster(root);
}

class Reader {
public:
    Reader(std::shared_ptr<Subscription> subscription, Closed store_closed)
        : subscription_(std::move(subscription)), store_closed_(std::move(store_closed)) {}

    // `received` counts the batches that have reached the caller's loop. A signal's handler may have raised while the
    // last one was on its way there, and then it is given again and not committed.
    std::optional<Batch> next(std::optional<double> timeout, std::uint64_t received) {
        return use([&](Subscription& subscription, const Interrupt& interrupt) {
            if (received == given_) {
                last_.reset();
                last_ = subscription.next(to_timeout(timeout), interrupt);
                if (!last_) return std::optional<Batch>{};
                ++given_;
                offset_ = static_cast<std::int64_t>(subscription.offset().value_or(Offset{}));
            }
            return std::optional{Batch{last_}};
        });
    }

    void commit(std::uint64_t received) {
        use([&](Subscription& subscription, const Interrupt& interrupt) {
            if (received == given_) subscription.commit(interrupt);
        });
    }

    [[nodiscard]] std::int64_t offset() const { return offset_; }

    void close() {
        closed_ = true;
        subscription_.reset();
    }

private:
    template <typename Work>
    std::invoke_result_t<Work, Subscription&, const Interrupt&> use(Work work) {
        if (closed_ || *store_closed_) throw Stopped{};
        const std::shared_ptr<Subscription> subscription = subscription_.get();
        if (!subscription) {
            throw Error{ErrorKind::usage, "this subscription belongs to the parent process",
                        "Subscribe after the fork."};
        }
        const std::unique_lock only_user{in_use_, std::try_to_lock};
        if (!only_user) {
            throw Error{ErrorKind::usage, "another thread is using this subscription", "Give each thread its own."};
        }
        Unlocked unlocked;
        return work(*subscription, [&] {
            unlocked.check_signals(closed_);
            if (*store_closed_) throw Stopped{};
        });
    }

    ProcessLocal<Subscription> subscription_;
    const Closed store_closed_;
    std::atomic<bool> closed_ = false;
    std::atomic<std::int64_t> offset_ = -1;
    std::mutex in_use_;  // Guards the subscription, and the members below.
    std::uint64_t given_ = 0;
    Rows last_;
};

class Store {
public:
    // With an archive, `path` is only for scratch.
    Store(const nb::bytes& path, Text archive) : path_(path.c_str(), path.size()), archive_(std::move(archive)) {}

    // Calls `work` with the store and an Interrupt, without the GIL.
    template <typename Work>
    auto use(Work work) {
        if (*closed_) throw Stopped{};
        if (!store_.get() && !archive_) join_cluster_of(path_);
        if (!store_.get()) store_.reset(std::make_shared<TopicStore>(DataDirectory{path_}));
        const std::shared_ptr<TopicStore> store = store_.get();
        Unlocked unlocked;
        return work(*store, unlocked.interrupt(*closed_));
    }

    // Calls `work` with a StoreInUse and the token of `stop`, without the GIL and on another thread.
    template <typename Work>
    auto query(Work work, const std::stop_source& stop = {}) {
        return use([&](TopicStore&, const Interrupt& interrupt) {
            return run_watched(
                [&] {
                    auto view = archive_ ? std::make_unique<ArchiveView>(*archive_, path_, stop.get_token()) : nullptr;
                    auto topics = std::make_shared<TopicStore>(view ? view->directory() : DataDirectory{path_});
                    return work(StoreInUse{std::move(view), std::move(topics)}, stop.get_token());
                },
                stop, interrupt);
        });
    }

    std::vector<std::string> names() {
        if (archive_)
            return query([](const StoreInUse& store, const std::stop_token&) { return store.topics->names(); });
        return use([](const TopicStore& store, const Interrupt&) { return store.names(); });
    }

    nb::tuple describe(const std::string& name) {
        const TopicSummary topic = use([&](TopicStore& store, const Interrupt&) { return store.describe(name); });
        nb::dict groups;
        for (const GroupPlace& group : topic.groups) groups[group.name.c_str()] = std::to_underlying(group.offset);
        return nb::make_tuple(topic.name, topic.kind == TopicKind::captured, topic.id, std::to_underlying(topic.begin),
                              std::to_underlying(topic.end), CollectedRows{topic.columns}, topic.key, groups);
    }

    std::string define(const std::string& name, nb::handle schema_capsule, const Text& age, const Text& size) {
        const RowSchema schema = import_schema(schema_capsule);
        TopicRetention retention;
        if (age) retention.age = parse_duration(*age, "retain_age");
        if (size) retention.bytes = parse_size(*size, "retain_size");
        return use([&](TopicStore& store, const Interrupt& interrupt) {
            return store.define(name, schema, retention, interrupt);
        });
    }

    std::uint64_t publish(const std::string& name, nb::handle stream_capsule, const Text& key) {
        const std::unique_ptr<RowStream> rows = import_stream(stream_capsule);
        return std::to_underlying(use([&](TopicStore& store, const Interrupt& interrupt) {
            return store.publish(name, *rows, {key, interrupt});
        }));
    }

    void drop(const std::string& name, bool if_exists) {
        use([&](TopicStore& store, const Interrupt& interrupt) { store.drop(name, if_exists, interrupt); });
    }

    void drop_group(const std::string& topic, const std::string& group, bool if_exists) {
        use([&](TopicStore& store, const Interrupt& interrupt) {
            store.drop_group(topic, group, if_exists, interrupt);
        });
    }

    CollectedRows collect(const std::string& name, const GivenOptions& options,
                          std::optional<std::uint64_t> max_batches, std::optional<double> timeout) {
        return use([&](TopicStore& store, const Interrupt& interrupt) {
            return store.collect(name, subscribe_options(options), max_batches, to_timeout(timeout), interrupt);
        });
    }

    std::unique_ptr<Reader> subscribe(const std::string& name, const GivenOptions& options) {
        const auto open = [&](TopicStore& store, const Interrupt& interrupt) {
            return std::make_shared<Subscription>(store.find(name), subscribe_options(options), interrupt);
        };
        return std::make_unique<Reader>(use(open), closed_);
    }

    CollectedRows sql(const std::string& text, const Text& as_of) {
        return query([&](const StoreInUse& store, const std::stop_token& stop) {
            const std::unique_ptr<RowStream> answer = store.topics->sql(text, stop, as_of);
            RowGatherer gatherer;
            while (Rows rows = answer->next()) gatherer.add(std::move(rows));
            return CollectedRows{answer->schema(), gatherer.take_all()};
        });
    }

    std::unique_ptr<Answer> changes(const std::string& name, const Text& since, const Text& until,
                                    const std::string& cursor, bool keys_only) {
        return answer([&](TopicStore& store, const std::stop_token& stop) {
            return store.changes(name, {since, until, cursor, keys_only}, stop);
        });
    }

    std::unique_ptr<Answer> history(const std::string& name, const std::vector<std::string>& key, const Text& since,
                                    const Text& until) {
        return answer([&](TopicStore& store, const std::stop_token& stop) {
            return store.history(name, key, {since, until}, stop);
        });
    }

    void close() {
        *closed_ = true;
        store_.reset();
    }

private:
    template <typename Ask>
    std::unique_ptr<Answer> answer(Ask ask) {
        const auto running = std::make_shared<Answer::Running>();
        query(
            [&](StoreInUse store, const std::stop_token& stop) {
                running->store = std::move(store);
                running->answer = ask(*running->store.topics, stop);
            },
            running->stop);
        return std::make_unique<Answer>(running, closed_);
    }

    const std::string path_;
    const Text archive_;
    const Closed closed_ = std::make_shared<std::atomic<bool>>();
    ProcessLocal<TopicStore> store_;
};

}  // namespace

void bind_store(nb::module_& module) {
    const nb::arg or_none = nb::arg().none();
    nb::class_<Reader>(module, "Reader")
        .def("next", &Reader::next, or_none, nb::arg())
        .def("commit", &Reader::commit)
        .def("offset", &Reader::offset)
        .def("close", &Reader::close);
    nb::class_<Answer>(module, "Answer")
        .def("columns", &Answer::columns)
        .def("cursor", &Answer::cursor)
        .def("notes", &Answer::notes)
        .def("next", &Answer::next);
    nb::class_<Store>(module, "Store")
        .def(nb::init<const nb::bytes&, Text>(), nb::arg(), or_none)
        .def("names", &Store::names)
        .def("describe", &Store::describe)
        .def("define", &Store::define, nb::arg(), nb::arg(), or_none, or_none)
        .def("publish", &Store::publish, nb::arg(), nb::arg(), or_none)
        .def("drop", &Store::drop)
        .def("drop_group", &Store::drop_group)
        .def("collect", &Store::collect, nb::arg(), nb::arg(), or_none, or_none)
        .def("subscribe", &Store::subscribe)
        .def("sql", &Store::sql, nb::arg(), or_none)
        .def("changes", &Store::changes, nb::arg(), or_none, or_none, nb::arg(), nb::arg())
        .def("history", &Store::history, nb::arg(), nb::arg(), or_none, or_none)
        .def("close", &Store::close);
}

}  // namespace tailrace::python
