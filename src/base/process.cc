#include "base/process.h"

#include <pthread.h>
#include <unistd.h>

namespace tailrace {
namespace {

pid_t& known_id() {
    static pid_t id = [] {
        ::pthread_atfork(nullptr, nullptr, [] { known_id() = ::getpid(); });
        return ::getpid();
    }();
    return id;
}

}  // namespace

pid_t process_id() { return known_id(); }

}  // namespace tailrace
