// Launching a kernel by its name, as the generated aclrtlaunch_ headers and Python do.
#pragma once

#include <utility>

#include "npusim/numbers.h"

#define ACLRT_LAUNCH_KERNEL(kernel) aclrtlaunch_##kernel

namespace npusim {

// An argument whose parameter is not known yet. A struct goes by its address.
struct Loose {
    int64_t integer = 0;
    double real = 0;
    bool is_real = false;

    Loose() = default;
    template <class T>
    Loose(const T& value) {
        if constexpr (std::is_floating_point_v<T> || (std::is_class_v<T> && is_number<T>)) {
            real = static_cast<double>(value);
            is_real = true;
        } else if constexpr (is_number<T>) {
            integer = static_cast<int64_t>(value);
        } else if constexpr (std::is_pointer_v<T> || std::is_null_pointer_v<T>) {
            integer = address_of(value);
        } else {
            integer = address_of(&value);
        }
    }

    template <class T>
    T as() const {
        if constexpr (std::is_pointer_v<T>) {
            return reinterpret_cast<T>(integer);
        } else if constexpr (std::is_enum_v<T>) {
            return static_cast<T>(integer);
        } else if constexpr (is_number<T>) {
            return is_real ? static_cast<T>(real) : static_cast<T>(integer);
        } else {
            return *reinterpret_cast<const T*>(integer);
        }
    }
};

// A parameter, as the simulator checks Python's arguments against it: its kind, its type's number and its size.
template <class T>
struct Described {
    void npusim_put() const {
        if constexpr (std::is_pointer_v<T>) {
            put({"pointer", NO_TYPE, sizeof(T)});
        } else {
            put({is_number<T> ? "number" : "struct", type_number<T>, sizeof(T)});
        }
    }
};

struct NamedKernel {
    const char* name;
    size_t parameter_count;
    void (*function)();
    void (*call)(void (*function)(), const Loose* arguments);
    void (*put_parameters)();
    const NamedKernel* next = nullptr;

    template <class... P>
    NamedKernel(const char* text, void (*kernel)(P...))
        : name(text),
          parameter_count(sizeof...(P)),
          function(reinterpret_cast<void (*)()>(kernel)),
          call(caller<std::decay_t<P>...>(kernel, std::index_sequence_for<P...>())),
          put_parameters([] { put({Described<std::decay_t<P>>()...}); }) {
        enlist();
    }
    void npusim_put() const { put_parameters(); }

private:
    void enlist();

    template <class... P, class Kernel, size_t... I>
    static auto caller(Kernel, std::index_sequence<I...>) -> void (*)(void (*)(), const Loose*) {
        return [](void (*kernel)(), [[maybe_unused]] const Loose* given) {
            reinterpret_cast<Kernel>(kernel)(given[I].template as<P>()...);
        };
    }
};

uint32_t launch_named(const char* name, uint32_t blocks, const Loose* arguments, size_t count);

struct Stub {
    const char* name;

    template <class... A>
    uint32_t operator()(uint32_t blocks, void* /* stream */, const A&... arguments) const {
        const Loose given[] = {arguments..., Loose()};
        return launch_named(name, blocks, given, sizeof...(A));
    }
};

// The type in which a stub that a program declares by hand takes parameter I.
template <class Kernel, size_t I>
struct StubParameter;
template <class First, class... Rest>
struct StubParameter<void(First, Rest...), 0> {
    using Plain = std::decay_t<First>;
    using Type = std::conditional_t<is_number<Plain> || std::is_pointer_v<Plain>, Plain, const void*>;
};
template <class First, class... Rest, size_t I>
struct StubParameter<void(First, Rest...), I> : StubParameter<void(Rest...), I - 1> {};

}  // namespace npusim
