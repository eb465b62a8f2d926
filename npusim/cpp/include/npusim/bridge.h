// How a program talks to the simulator, which is another process. Every rule of the chip lives on that side.
//
// A call is a name and a list of arguments. `tell` queues it, and `ask` sends the queue and waits for the answer. The
// source line is found from the call stack, so no function needs a parameter for it.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include <initializer_list>
#include <type_traits>

namespace npusim {

// Elements in a buffer of UB. Offsets count bits, because of the four-bit types.
struct LocalView {
    int64_t offset;
    uint32_t size;
    uint32_t buffer;  // its number in the block; 0 for none
    uint32_t address;
    uint32_t nbytes;
    int32_t type;
    int32_t position;
};

// Elements in GM. `declared` is the number of bytes from `base` that SetGlobalBuffer gave, or 0.
struct GlobalView {
    uint64_t base;
    int64_t offset;
    uint64_t declared;
    int32_t type;
    int32_t bypass_l2;
};

// A tensor's ShapeInfo, with all its axes but the last as one.
struct Matrix {
    uint32_t rows, pitch, columns;
};

struct Argument;
using Arguments = std::initializer_list<Argument>;

void put(Arguments list);
void put(const LocalView& view);
void put(const LocalView& view, const Matrix& shape);
void put(const GlobalView& view);
void put_bytes(const void* data, size_t length);

// Specialised, with a function `send`, for a class that cannot have the member that `Argument` asks for.
template <class T>
struct Record {};

// Any value of a call. A number is copied; anything else is only pointed at, and is sent when the call is made.
// A class takes part through a member `void npusim_put() const`.
struct Argument {
    enum Kind { ABSENT, SIGNED, UNSIGNED, BOOLEAN, REAL, TEXT, LIST, OBJECT };
    Kind kind;
    uint64_t number = 0;
    double real = 0;
    const void* object = nullptr;
    void (*put_object)(const Argument&) = nullptr;

    explicit Argument(Kind empty) : kind(empty) {}
    Argument() : kind(LIST) {}
    Argument(Arguments list) : kind(LIST), number(list.size()), object(list.begin()) {}
    Argument(const char* text) : kind(text ? TEXT : ABSENT), object(text) {}

    template <class T, std::enable_if_t<std::is_arithmetic_v<T> || std::is_enum_v<T>, int> = 0>
    Argument(T value) {
        if constexpr (std::is_floating_point_v<T>) {
            kind = REAL;
            real = value;
        } else {
            kind = std::is_same_v<T, bool> ? BOOLEAN : std::is_unsigned_v<T> ? UNSIGNED : SIGNED;
            number = static_cast<uint64_t>(value);
        }
    }

    template <class T, typename T::NpusimNumber* = nullptr>
    Argument(T value) : Argument(static_cast<typename T::NpusimNumber>(value)) {}

    template <class T, decltype(&T::npusim_put) = nullptr>
    Argument(const T& value) : kind(OBJECT), object(&value) {
        put_object = [](const Argument& self) { static_cast<const T*>(self.object)->npusim_put(); };
    }

    template <class T, void (*SEND)(const T&) = &Record<T>::send, class = void>
    Argument(const T& value) : kind(OBJECT), object(&value) {
        put_object = [](const Argument& self) { SEND(*static_cast<const T*>(self.object)); };
    }

    template <class T>
    Argument(const T* items, size_t count) : kind(OBJECT), number(count), object(items), put_object(put_items<T>) {}

    // An array, or else a pointer, which in the vendor's calls is to two mask words or two sizes.
    template <class P, class T = std::remove_cv_t<std::remove_pointer_t<std::decay_t<P>>>,
              std::enable_if_t<std::is_array_v<P> ? !std::is_same_v<T, char> : std::is_pointer_v<P> && sizeof(T) >= 4,
                               long> = 0>
    Argument(const P& items) : Argument(&items[0], std::is_array_v<P> ? std::extent_v<P> : 2) {}

    static void begin_list(size_t count);
    void put() const;

private:
    template <class T>
    static void put_items(const Argument& self) {
        begin_list(self.number);
        for (size_t i = 0; i < self.number; i++) Argument(static_cast<const T*>(self.object)[i]).put();
    }
};

struct Bytes {
    const void* data;
    size_t length;
    void npusim_put() const { put_bytes(data, length); }
};

inline uint64_t address_of(const volatile void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

void tell(const char* call, Arguments arguments = {});
int64_t ask(const char* call, Arguments arguments = {});
// The bytes that came with the last answer, and a zero after them.
Bytes answer();
[[noreturn]] void refuse(const char* call, Arguments arguments = {});

struct Parameter {
    const char* name;
    uint64_t address = 0;
    template <class T>
    Parameter(const char* text, const T& value) : name(text) {
        if constexpr (std::is_pointer_v<T>) address = reinterpret_cast<uintptr_t>(value);
    }
    void npusim_put() const { put({name, address}); }
};

// What stands between <<< and >>>.
void set_block_count(uint32_t blocks);
template <class Second = int, class Stream = int>
void configure(uint32_t blocks, Second = 0, Stream = 0) {
    set_block_count(blocks);
}

void launch(const char* name, int cores_per_block, std::initializer_list<Parameter> parameters,
            void (*run)(const void*), const void* body);

// A kernel's body is wrapped in this. Each block runs a copy, and so has the parameters to itself.
template <class Body>
void kernel(const char* name, int cores_per_block, std::initializer_list<Parameter> parameters, const Body& body) {
    auto run = [](const void* shared) {
        Body own = *static_cast<const Body*>(shared);
        own();
    };
    launch(name, cores_per_block, parameters, run, &body);
}

struct BlockPlace {
    int64_t index = -1;  // on the host
    int64_t count = 1;
    int64_t cores_per_block = 1;
};
const BlockPlace& block();
inline bool in_kernel() { return block().index >= 0; }
uint64_t& tiling_key();
inline uint8_t* system_workspace = nullptr;

uint8_t* ub();

bool lies_in_ubuf(const volatile void* place);
bool lies_in_gm(const volatile void* place);
inline bool lies_in_stack(const volatile void* place) { return !lies_in_ubuf(place) && !lies_in_gm(place); }
// GetValue and SetValue. `place` is the element's address.
uint64_t get_value(const Argument& element, const void* place, size_t size);
void set_value(const Argument& element, const void* place, uint64_t code);
// Says that the next raw access here is to a tensor's element, for which the vendor's compiler adds flags.
void expect_element_access(const void* place);
// Copies with no record of an access.
void copy_unrecorded(void* to, const void* from, size_t length);

}  // namespace npusim
