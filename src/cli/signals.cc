#include "cli/signals.h"

#include <csignal>
#include <cstdlib>
#include <thread>

namespace tailrace::cli {

std::stop_token stop_on_signal(Exit status) {
    sigset_t signals;
    sigemptyset(&signals);
    for (const int signal : {SIGINT, SIGTERM}) sigaddset(&signals, signal);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    std::stop_source source;
    std::thread{[source, signals, status]() mutable {
        int received = 0;
        sigwait(&signals, &received);
        source.request_stop();
        const timespec grace{.tv_sec = 4};
        sigtimedwait(&signals, nullptr, &grace);
        std::_Exit(static_cast<int>(status));
    }}.detach();
    return source.get_token();
}

}  // namespace tailrace::cli
