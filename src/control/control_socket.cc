#include "control/control_socket.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <cstring>
#include <list>
#include <thread>

#include "base/process.h"
#include "base/text.h"

namespace tailrace {
namespace {

using namespace std::chrono_literals;

static_assert(std::endian::native == std::endian::little);

constexpr std::uint32_t largest_message = std::uint32_t{64} << 20U;
constexpr std::size_t most_callers = 32;  // More wait in the kernel's queue.
constexpr auto message_patience = 10s;
constexpr const char* socket_name = "socket";

class Descriptor {
public:
    Descriptor(int number, std::string_view action, const std::filesystem::path& path) : number_(number) {
        if (number < 0) throw file_error(action, path, errno);
        not_inherited_.emplace(number, NotInherited::Closer::owner);
    }
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor() {
        not_inherited_.reset();
        ::close(number_);
    }

    [[nodiscard]] int get() const { return number_; }

private:
    const int number_;
    std::optional<NotInherited> not_inherited_;
};

// An address has room for about 100 bytes, so a socket that lies deeper is reached through its open folder.
class SocketAddress {
public:
    explicit SocketAddress(const std::filesystem::path& folder)
        : folder_(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC), "open", folder) {
        std::string path = (folder / socket_name).string();
        if (path.size() >= sizeof address_.sun_path)
            path = fmt::format("/proc/self/fd/{}/{}", folder_.get(), socket_name);
        std::memcpy(address_.sun_path, path.c_str(), path.size() + 1);
    }

    [[nodiscard]] int folder() const { return folder_.get(); }
    [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address_); }

private:
    Descriptor folder_;
    sockaddr_un address_{.sun_family = AF_UNIX, .sun_path = {}};
};

int new_socket() { return ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0); }

Error hung_up() {
    return {ErrorKind::needs_person, "the running tailrace ended before it had answered",
            "`tailrace status` shows how far it got. Give the command again if need be."};
}

void check_size(std::size_t bytes) {
    if (bytes <= largest_message) return;
    throw Error{ErrorKind::usage, fmt::format("a message of {} is too large for the control socket", human_size(bytes)),
                fmt::format("Ask for less at once: the limit is {}.", human_size(largest_message))};
}

// Whole messages over a socket that does not block.
class Channel {
public:
    Channel(int socket, Clock::time_point deadline, std::stop_token stop)
        : socket_(socket), deadline_(deadline), stop_(std::move(stop)) {}

    void send(std::string_view message) const {
        check_size(message.size());
        const auto length = std::bit_cast<std::array<char, 4>>(static_cast<std::uint32_t>(message.size()));
        for (std::string_view rest : {std::string_view{length.data(), length.size()}, message}) {
            while (!rest.empty()) {
                rest.remove_prefix(moved(::send(socket_, rest.data(), rest.size(), MSG_NOSIGNAL), POLLOUT));
            }
        }
    }

    [[nodiscard]] std::string receive() const {
        std::uint32_t length = 0;
        std::memcpy(&length, read(sizeof length).data(), sizeof length);
        check_size(length);
        return read(length);
    }

private:
    [[nodiscard]] std::string read(std::size_t bytes) const {
        std::string text(bytes, '\0');
        for (std::size_t done = 0; done < bytes;) done += moved(::recv(socket_, &text[done], bytes - done, 0), POLLIN);
        return text;
    }

    // The bytes that a call moved, after a wait if it could move none.
    [[nodiscard]] std::size_t moved(ssize_t result, short readiness) const {
        if (result > 0) return static_cast<std::size_t>(result);
        if (result == 0 || (errno != EAGAIN && errno != EINTR) || Clock::now() > deadline_) throw hung_up();
        if (stop_.stop_requested()) throw Stopped{};
        pollfd wanted{.fd = socket_, .events = readiness, .revents = 0};
        ::poll(&wanted, 1, interrupt_period.count());
        return 0;
    }

    const int socket_;
    const Clock::time_point deadline_;
    const std::stop_token stop_;
};

// The folder's mode keeps others out already. This holds even if someone has changed that.
void check_peer(int socket) {
    ucred peer{};
    socklen_t size = sizeof peer;
    if (::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
        (peer.uid == ::geteuid() || peer.uid == 0)) {
        return;
    }
    throw Error{ErrorKind::needs_person, "the running tailrace is another user's", "Give the command as that user."};
}

void answer(int socket, const ControlServer::Serve& serve, const std::stop_token& stop) {
    std::optional<Error> failure;
    try {
        check_peer(socket);
        serve(decode_order(Channel{socket, Clock::now() + message_patience, stop}.receive()), stop);
    } catch (const Stopped&) {
        failure = hung_up();
    } catch (const std::exception&) {
        failure = current_error();
    }
    try {
        Channel{socket, Clock::now() + message_patience, stop}.send(encode_reply(failure));
    } catch (const std::exception&) {
        // The command has gone, and there is no one left to tell.
    }
    ::shutdown(socket, SHUT_RDWR);
}

}  // namespace

class ControlServer::Listener {
public:
    Listener(const std::filesystem::path& folder, Serve serve)
        : path_(folder / socket_name),
          serve_(std::move(serve)),
          address_(folder),
          socket_(new_socket(), "make", path_) {
        if (::fchmod(address_.folder(), S_IRWXU) != 0) throw file_error("protect", folder, errno);
        ::unlinkat(address_.folder(), socket_name, 0);
        if (::bind(socket_.get(), address_.get(), sizeof(sockaddr_un)) != 0 ||
            ::fchmodat(address_.folder(), socket_name, S_IRUSR | S_IWUSR, 0) != 0 ||
            ::listen(socket_.get(), SOMAXCONN) != 0) {
            throw file_error("listen on", path_, errno);
        }
        thread_ = std::jthread{[this](const std::stop_token& stop) { run(stop); }};
    }
    Listener(const Listener&) = delete;
    Listener& operator=(const Listener&) = delete;
    ~Listener() { ::unlinkat(address_.folder(), socket_name, 0); }

private:
    struct Caller {
        Caller(int accepted, const std::filesystem::path& path, const Serve& serve)
            : socket(accepted, "accept on", path),
              thread([this, &serve](const std::stop_token& stop) { answer(socket.get(), serve, stop); }) {}

        Descriptor socket;
        std::jthread thread;
    };

    void run(const std::stop_token& stop) {
        const std::stop_callback wake{stop, [&] { ::shutdown(socket_.get(), SHUT_RDWR); }};
        std::list<Caller> callers;
        while (!stop.stop_requested()) {
            // With no events asked for, poll() still reports a socket that either side has closed.
            std::vector<pollfd> watched{{socket_.get(), callers.size() < most_callers ? short{POLLIN} : short{0}, 0}};
            for (const Caller& caller : callers) watched.push_back({caller.socket.get(), 0, 0});
            if (::poll(watched.data(), watched.size(), -1) < 0) continue;
            std::size_t index = 0;
            callers.remove_if([&](const Caller&) { return watched[++index].revents != 0; });
            if (watched[0].revents != POLLIN) continue;
            try {
                callers.emplace_back(::accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK), path_,
                                     serve_);
            } catch (const std::exception&) {
                std::this_thread::sleep_for(interrupt_period);  // Out of descriptors or threads, for now.
            }
        }
    }

    const std::filesystem::path path_;
    const Serve serve_;
    const SocketAddress address_;
    const Descriptor socket_;
    std::jthread thread_;
};

ControlServer::ControlServer(const DataDirectory& directory, Serve serve) {
    make_private_directories(directory.control());
    listener_ = std::make_unique<Listener>(directory.control(), std::move(serve));
}

ControlServer::~ControlServer() = default;

bool send_order(const DataDirectory& directory, const Order& order, const std::stop_token& stop) {
    if (!real_file_system().size_of(directory.control())) return false;
    const std::filesystem::path path = directory.control() / socket_name;
    const SocketAddress address{directory.control()};
    const Descriptor socket{new_socket(), "connect to", path};
    if (::connect(socket.get(), address.get(), sizeof(sockaddr_un)) != 0) {
        if (errno == ENOENT || errno == ECONNREFUSED || errno == EAGAIN) return false;
        throw file_error("connect to", path, errno);
    }
    const Channel channel{socket.get(), Clock::time_point::max(), stop};
    channel.send(encode_order(order));
    if (const std::optional<Error> failure = decode_reply(channel.receive())) throw Error{*failure};
    return true;
}

}  // namespace tailrace
