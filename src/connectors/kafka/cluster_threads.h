#pragma once

#include <csignal>
#include <thread>
#include <utility>

namespace tailrace::kafka {

// A cluster is mounted before the command has said what a signal means, so its threads must take none.
template <typename Work>
std::jthread deaf_thread(Work work) {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    std::jthread thread{std::move(work)};
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return thread;
}

}  // namespace tailrace::kafka
