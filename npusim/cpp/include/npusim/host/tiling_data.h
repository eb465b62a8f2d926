// The older way to define a tiling struct. The kernel's plain twin of it is generated from what these record.
#pragma once

#include <string.h>

#include <string>
#include <type_traits>
#include <vector>

#include "npusim/host/graph.h"
#include "npusim/library_tilings.h"
#include "npusim/numbers_by_type.h"

namespace npusim {

struct TilingField {
    const char* name;
    int type;                 // the number of an element type, or else:
    const char* struct_name;  // that of a struct
    size_t count;             // 0 if it is no array
    void npusim_put() const { put({name, type, struct_name, count}); }
};

// A run of bytes, at one offset in the host's object and at another in the kernel's struct.
struct TilingBytes {
    size_t in_object, in_struct, length;
};

void list_tiling_struct(const char* name, const std::vector<TilingField>& fields);
bool register_tiling_struct(const char* operator_name, const char* struct_name);

}  // namespace npusim

namespace optiling {

class TilingDef {
public:
    size_t GetDataSize() const { return rounded(size_, 8); }
    void SaveToBuffer(void* buffer, size_t capacity) const {
        if (GetDataSize() > capacity) npusim::refuse("assert", {"the tiling data fits its buffer"});
        memset(buffer, 0, GetDataSize());
        for (const npusim::TilingBytes& run : runs_) {
            memcpy(static_cast<char*>(buffer) + run.in_struct, reinterpret_cast<const char*>(this) + run.in_object,
                   run.length);
        }
    }
    // The fields reach the buffer only in SaveToBuffer, so one that is named here is filled when the tiling ends.
    void SetDataPtr(void* buffer) { target_ = buffer; }
    ~TilingDef() {
        if (target_) SaveToBuffer(target_, GetDataSize());
    }
    std::vector<npusim::TilingField> npusim_fields;

protected:
    template <class T>
    bool npusim_add(const char* name, const T* member, size_t count) {
        npusim_fields.push_back({name, npusim::type_number<T>, nullptr, count});
        size_ = rounded(size_, sizeof(T));
        runs_.push_back({offset_of(member), size_, sizeof(T) * (count ? count : 1)});
        size_ += runs_.back().length;
        return true;
    }

    template <class T>
    bool npusim_add_struct(const char* name, const char* struct_name, const T& member) {
        npusim_fields.push_back({name, npusim::NO_TYPE, struct_name, 0});
        size_ = rounded(size_, 8);
        if constexpr (std::is_base_of_v<TilingDef, T>) {
            const TilingDef& inner = member;
            for (auto run : inner.runs_)
                runs_.push_back({offset_of(&inner) + run.in_object, size_ + run.in_struct, run.length});
            size_ += inner.GetDataSize();
        } else {
            runs_.push_back({offset_of(&member), size_, sizeof member});
            size_ += sizeof member;
        }
        return true;
    }

private:
    std::vector<npusim::TilingBytes> runs_;
    size_t size_ = 0;
    void* target_ = nullptr;

    static size_t rounded(size_t size, size_t multiple) { return (size + multiple - 1) / multiple * multiple; }
    size_t offset_of(const void* member) const { return npusim::address_of(member) - npusim::address_of(this); }
};

}  // namespace optiling

namespace npusim {

template <class Struct>
bool list_tiling_struct(const char* name) {
    list_tiling_struct(name, Struct().npusim_fields);
    return true;
}

}  // namespace npusim

#define BEGIN_TILING_DATA_DEF(Struct)                                                       \
    class Struct;                                                                           \
    static const bool npusim_listed_##Struct = npusim::list_tiling_struct<Struct>(#Struct); \
    class Struct : public optiling::TilingDef {                                             \
    public:
#define END_TILING_DATA_DEF \
    }                       \
    ;

#define TILING_DATA_FIELD_DEF(Type, name)                          \
    Type name##_{};                                                \
    bool npusim_has_##name = npusim_add(#name, &name##_, 0);       \
    void set_##name(Type npusim_value) { name##_ = npusim_value; } \
    Type get_##name() const { return name##_; }

#define TILING_DATA_FIELD_DEF_ARR(Type, count, name)                                                \
    Type name##_[count] = {};                                                                       \
    bool npusim_has_##name = npusim_add(#name, name##_, count);                                     \
    void set_##name(const Type* npusim_values) { memmove(name##_, npusim_values, sizeof name##_); } \
    Type* get_##name() { return name##_; }

#define TILING_DATA_FIELD_DEF_STRUCT(Struct, name) \
    Struct name;                                   \
    bool npusim_has_##name = npusim_add_struct(#name, #Struct, name);

#define REGISTER_TILING_DATA_CLASS(Operator, Struct) \
    static const bool npusim_registered_##Operator##Struct = npusim::register_tiling_struct(#Operator, #Struct);
