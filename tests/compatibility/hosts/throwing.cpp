// Lets a host that is written in C throw and catch. Compile that with -fexceptions.
#include <stdexcept>

extern "C" void throw_exception() { throw std::runtime_error("out of a callback"); }

extern "C" void catch_exception(void (*work)())
{
    try {
        work();
    } catch (const std::runtime_error &) {
    }
}
