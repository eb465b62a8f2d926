// The `main` of an operator project's host side. It describes the project, and runs the functions that it is asked to.
#include <string.h>

#include <map>

#include "npusim/host/definitions.h"
#include "npusim/host/tiling_data.h"

using npusim::Argument;
using npusim::ask;
using npusim::tell;

namespace {

// Registration happens while static objects are made, so each of these is made on first use.
std::vector<ops::OpDef*>& operators() {
    static std::vector<ops::OpDef*> all;
    return all;
}

// Reads the words and byte strings that `project/host_side.py` packs.
class Reader {
public:
    Reader() : words_(npusim::answer().length / 8 + 1) {
        memcpy(words_.data(), npusim::answer().data, npusim::answer().length);
    }
    int64_t number() { return words_[position_++]; }
    const char* bytes() {
        int64_t length = number();
        if (length < 0) return nullptr;
        const char* start = reinterpret_cast<const char*>(&words_[position_]);
        position_ += length / 8 + 1;
        return start;
    }

    void read(gert::Tensors& tensors, bool keeps_positions) {
        tensors.declared.resize(number());
        for (gert::AnchorInstanceInfo& declared : tensors.declared) {
            declared.start = tensors.all.size();
            declared.count = number();
            if (keeps_positions && !declared.count) tensors.all.emplace_back().npusim_is_absent = true;
            for (size_t instance = 0; instance < declared.count; instance++) {
                gert::Tensor& tensor = tensors.all.emplace_back();
                tensor.npusim_type = static_cast<ge::DataType>(number());
                tensor.npusim_format = static_cast<ge::Format>(number());
                for (int64_t rank = number(); rank > 0; rank--)
                    tensor.npusim_shape.MutableStorageShape().AppendDim(number());
                int64_t place = number();
                if (place) tensor.npusim_data = npusim::ub() + place;
            }
        }
    }

private:
    std::vector<int64_t> words_;
    size_t position_ = 0;
};

void describe(const char* chip, const ops::OpDef& definition, const ops::OpAICoreConfig& config) {
    std::vector inputs(config.npusim_inputs.begin(), config.npusim_inputs.end());
    std::vector outputs(config.npusim_outputs.begin(), config.npusim_outputs.end());
    tell("configuration",
         {definition.npusim_name.c_str(), chip, Argument(inputs.data(), inputs.size()),
          Argument(outputs.data(), outputs.size()), config.npusim_file.c_str(), config.npusim_function.c_str()});
}

void describe_operators() {
    for (ops::OpDef* definition : operators()) {
        std::vector attributes(definition->npusim_attributes.begin(), definition->npusim_attributes.end());
        const npusim::HostFunctions& functions = npusim::host_functions(definition->npusim_name);
        tell("operator",
             {definition->npusim_name.c_str(), Argument(attributes.data(), attributes.size()),
              functions.infer_type != nullptr, functions.infer_shape != nullptr, functions.tiling != nullptr});
        describe("", *definition, *definition);
        for (const auto& [chip, config] : definition->AICore().npusim_chips)
            describe(chip.c_str(), *definition, config);
    }
}

template <class Context>
Context made_from(const gert::ExtendedKernelContext& node) {
    Context context;
    static_cast<gert::ExtendedKernelContext&>(context) = node;
    return context;
}

template <class Context>
void infer(ge::graphStatus (*function)(Context*), const gert::ExtendedKernelContext& node) {
    auto context = made_from<Context>(node);
    ge::graphStatus status = function(&context);
    for (const gert::Tensor& output : context.npusim_outputs.all)
        tell("output", {output.GetDataType(), output.GetStorageShape()});
    tell("status", {status});
}

void tile(const npusim::HostFunctions& functions, const gert::ExtendedKernelContext& node) {
    auto context = made_from<gert::TilingContext>(node);
    if (functions.parse) {
        auto parsing = made_from<gert::TilingParseContext>(node);
        context.npusim_compile_info = parsing.npusim_compile_info = functions.new_compile_info();
        if (ge::graphStatus status = functions.parse(&parsing)) return tell("status", {status});
    }
    ge::graphStatus status = functions.tiling(&context);
    const gert::TilingData& data = *context.GetRawTilingData();
    npusim::Bytes bytes{data.GetData(),
                        data.GetDataSize() < data.GetCapacity() ? data.GetDataSize() : data.GetCapacity()};
    tell("tiling", {context.GetBlockDim(), context.GetTilingKey(), context.npusim_workspaces[0], bytes});
    tell("status", {status});
}

}  // namespace

int ge::GetSizeByDataType(DataType type) { return ask("size of type", {type}); }

std::string ge::TypeUtils::DataTypeToSerialString(DataType type) {
    ask("name of type", {type});
    return static_cast<const char*>(npusim::answer().data);
}

namespace npusim {

HostFunctions& host_functions(const std::string& operator_name) {
    static std::map<std::string, HostFunctions> all;
    return all[operator_name];
}

bool add_operator(ops::OpDef* definition) {
    operators().push_back(definition);
    return true;
}

void list_tiling_struct(const char* name, const std::vector<TilingField>& fields) {
    tell("tiling struct", {name, Argument(fields.data(), fields.size())});
}

bool register_tiling_struct(const char* operator_name, const char* struct_name) {
    tell("register tiling struct", {operator_name, struct_name});
    return true;
}

}  // namespace npusim

int main() {
    enum Job { DESCRIBE, INFER_TYPE, INFER_SHAPE, TILE };
    auto job = static_cast<Job>(ask("job"));
    if (job == DESCRIBE) {
        describe_operators();
        return 0;
    }

    Reader reader;
    gert::ExtendedKernelContext node;
    node.npusim_name = reader.bytes();
    reader.read(node.npusim_inputs, false);
    reader.read(node.npusim_outputs, true);
    for (int64_t count = reader.number(); count > 0; count--)
        node.npusim_attributes.npusim_values.push_back(reader.bytes());

    const npusim::HostFunctions& functions = npusim::host_functions(node.npusim_name);
    if (job == INFER_TYPE) infer(functions.infer_type, node);
    if (job == INFER_SHAPE) infer(functions.infer_shape, node);
    if (job == TILE) tile(functions, node);
}
