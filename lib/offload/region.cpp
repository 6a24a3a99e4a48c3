#include "offload/region.h"

#include <list>

#include "domain/budget.h"
#include "driver/api/function_state.h"
#include "interp/arithmetic.h"
#include "ir/kernel/buffers.h"
#include "support/integers.h"
#include "support/scalar_types.h"

namespace polyc::offload {

class Region::Call {
  public:
    Call(Region& region, void* const* addresses, const unsigned long* sizes)
        : region_(region), kernel_(region.uses_.kernel) {
        for (const Parameter& parameter : region.parameters_) {
            const ir::Variable& variable = *parameter.variable;
            const Passed& passed =
                passed_[variable.name] = {parameter, static_cast<std::byte*>(*addresses++), *sizes++};
            if (!variable.is_array && parameter.passing != Passing::Extent) take_scalar(passed);
        }
    }

    Traffic run(Device device) {
        auto reach = region_.recall(integers_);
        if (reach) sizes_ = reach->sizes;
        if (!reach || !all_of(reach->readings, [&](const auto& reading) { return still_holds(reading); }))
            region_.remember(integers_, reach = analyze());
        if (reach->failure) throw *reach->failure;
        for (const auto& [name, passed] : passed_) add_argument(passed, *reach);
        share_memory_of_aliases();
        require_apart();

        std::optional<runtime::ContextScope> context;
        if (device == Device::Cuda) context.emplace(nullptr);
        std::list<DeviceCopy> copies;
        for (const auto& [name, block] : blocks_) {
            if (block.names.empty()) continue;
            std::byte* const data = copies.emplace_back(block.array, block.cells, context.has_value()).data();
            for (const auto& user : block.names) {
                auto& tensor = std::get<Tensor>(arguments_.at(user));
                tensor.data = data;
                tensor.memory = context ? Memory::Device : Memory::Host;
            }
        }
        try {
            region_.function_(arguments_, {.device = device});
            if (context) runtime::synchronize(nullptr);
        } catch (const Error& error) {
            // It may have taken seconds of compiling to find this out.
            region_.remember(integers_, std::make_shared<const Reach>(Reach{reach->readings, {}, sizes_, error}));
            throw;
        }
        return copy_back(copies);
    }

  private:
    struct Passed : Parameter {
        std::byte* address = nullptr;
        std::size_t pointed_bytes = 0;
    };

    /// Memory of the program's, and the arrays of the kernel that lie in it. A scalar's has none.
    struct Block {
        HostArray array;
        Cells cells;
        std::vector<std::string> names;
    };

    void take_scalar(const Passed& passed) {
        const std::string& name = passed.variable->name;
        const Type type = *passed.variable->type;
        const interp::Value value = interp::load(passed.address, 0, type);
        if (is_float(type)) {
            arguments_[name] = value.real;
        } else if (type == Type::U64 && value.integer < 0) {
            arguments_[name] = static_cast<std::uint64_t>(value.integer);
        } else {
            arguments_[name] = type == Type::Bool ? Argument(value.integer != 0) : Argument(value.integer);
            integers_[name] = value.integer;
        }
    }

    /// An open extent that has no value yet is taken to end with the box.
    HostArray array_of(const Passed& passed, const Box& box = {}) const {
        const ir::Variable& variable = *passed.variable;
        HostArray array{variable.name, *variable.type, passed.address, passed.pointer_axes};
        ir::Values sizes = sizes_;
        const auto value_of = [&](const Expr& size) {
            const auto value = ir::evaluate(size, sizes);
            if (!value) refuse({}, cat("the length of the rows of '{}' is not known", array.name));
            return *value;
        };
        for (std::size_t axis = 0; axis < variable.shape.size(); ++axis) {
            const Expr& extent = variable.shape[axis];
            if (box && axis <= passed.pointer_axes && extent->op == Op::Variable)
                sizes.try_emplace(extent->name, (*box)[axis].high.value_or(-1) + 1);
            array.shape.push_back(std::max<std::int64_t>(value_of(extent), 0));
        }
        array.buffer_cells = contains(array.shape, 0) ? 0 : value_of(ir::buffer_cells(variable));
        array.strides.assign(array.shape.size(), 1);
        for (std::size_t axis = array.shape.size(); axis > 1; --axis)
            array.strides[axis - 2] = checked_multiply(array.strides[axis - 1], array.shape[axis - 1]);
        if (variable.argument().has_declared_strides) array.strides = mapped(variable.argument().strides, value_of);
        if (variable.argument().start) array.start = value_of(variable.argument().start);
        return array;
    }

    /// C may not leave a true array. Through a pointer it may, where a kernel would read something else.
    static Box within_shape(const Passed& passed, const HostArray& array, Box box) {
        for (std::size_t axis = 0; box && axis < box->size(); ++axis) {
            Interval& ends = (*box)[axis];
            const std::int64_t last = array.shape[axis] - 1;
            if (passed.passing == Passing::Array)
                ends = {std::max<std::int64_t>(ends.low.value_or(0), 0), std::min(ends.high.value_or(last), last)};
            if (!ends.is_bounded()) refuse({}, cat("no bounds can be found for a subscript of '{}'", array.name));
            if (!ends.within(0, last))
                refuse({}, cat("a subscript of '{}' can be {}, which is outside its axis", array.name,
                               *ends.low < 0 ? *ends.low : *ends.high));
            if (*ends.low > *ends.high) return std::nullopt;
        }
        return box;
    }

    Interval values_of(const std::string& name, const Box& cells) const {
        const Passed& passed = passed_.at(name);
        const HostArray array = array_of(passed, cells);
        return values_in(runs_of(array, within_shape(passed, array, cells)), array.type);
    }

    bool still_holds(const Reach::Reading& reading) const {
        const Interval now = values_of(reading.array, reading.cells);
        return now.low == reading.values.low && now.high == reading.values.high;
    }

    void find_sizes() {
        const driver::Binding binding = driver::bind(kernel_, arguments_, {});
        if (const auto broken = driver::broken_assumption(kernel_, binding))
            throw Error(Error::Kind::Refused, {*broken});
        sizes_ = binding.sizes();
        sizes_.insert(integers_.begin(), integers_.end());
    }

    std::shared_ptr<const Reach> analyze() {
        find_sizes();
        const AnalysisBudget budget;
        Reach reach;
        reach.footprints = find_footprints(region_.uses_, sizes_, [&](const std::string& array, const Box& cells) {
            return reach.readings.emplace_back(Reach::Reading{array, cells, values_of(array, cells)}).values;
        });
        for (const auto& [name, length] : least_extents(reach.footprints)) arguments_[name] = length;
        find_sizes();
        reach.sizes = sizes_;
        return std::make_shared<const Reach>(std::move(reach));
    }

    ir::Values least_extents(const std::map<std::string, Footprint>& footprints) const {
        std::vector<std::string> open;
        for (const auto& [name, passed] : passed_)
            if (passed.passing == Passing::Extent) open.push_back(name);
        if (open.empty()) return {};
        Set possible = with_values(kernel_.context(), sizes_);
        for (const auto& [name, footprint] : footprints) {
            const Box box = joined(footprint.read, footprint.written);
            for (std::size_t axis = 0; box && axis < box->size(); ++axis) {
                const Expr& extent = kernel_.variable(name).shape[axis];
                if (const auto last = (*box)[axis].high;
                    last && extent->op == Op::Variable && contains(open, extent->name))
                    possible = possible & Set{less(Affine::number(*last), Affine::name(extent->name))};
            }
        }
        if (possible.is_empty()) refuse({}, "the kernel's assumptions do not hold at these sizes");
        return possible.sample(open);
    }

    /// The size of a variable-length row is fixed at its declaration, and the kernel has only the integers' values now.
    static void require_same_rows(const Passed& passed, const HostArray& array) {
        const auto is_row = [&](std::int64_t stride) {
            return std::abs(stride) * size_of(array.type) == passed.pointed_bytes;
        };
        if (!is_row(1) && !any_of(array.strides, is_row))
            refuse({}, cat("'{}' has other rows or cells than the kernel was made for", array.name));
    }

    void add_argument(const Passed& passed, const Reach& reach) {
        const std::string& name = passed.variable->name;
        if (passed.passing == Passing::Extent) arguments_[name] = sizes_.at(name);
        if (passed.variable->is_array) return add_array(passed, reach.footprints.at(name));
        // A written array may hold the scalar.
        if (passed.passing == Passing::Object)
            blocks_[name] = {{name}, {.needed = {{passed.address, 0, passed.pointed_bytes}}}};
    }

    void add_array(const Passed& passed, const Footprint& footprint) {
        const HostArray array = array_of(passed);
        const auto runs_in = [&](const Box& box) { return runs_of(array, within_shape(passed, array, box)); };
        if ((footprint.read || footprint.written) && passed.pointer_axes == 0) require_same_rows(passed, array);
        // A kernel stores each scalar that it might have changed, even one that the C only reads.
        Cells cells{runs_in(footprint.read), runs_in(footprint.written),
                    footprint.writes_whole_box && passed.passing != Passing::Object};
        if (footprint.written && passed.pointer_axes > 0 && overlaps_itself(united(cells.needed, cells.written)))
            refuse({}, cat("rows of '{}' overlap in memory, and the region writes it", array.name));
        if (!cells.is_all_written) cells.needed = united(std::move(cells.needed), cells.written);
        const bool is_flat = passed.variable->argument().has_declared_strides;
        arguments_[array.name] =
            Tensor{.type = array.type, .shape = is_flat ? std::vector{array.buffer_cells} : array.shape};
        blocks_[array.name] = {array, std::move(cells), {array.name}};
    }

    /// A call in place is right where the kernel says so.
    void share_memory_of_aliases() {
        for (auto& [name, output] : blocks_) {
            for (const auto& alias : kernel_.variable(name).argument().may_alias) {
                const auto input = blocks_.find(alias);
                if (input == blocks_.end()) continue;
                HostArray& a = output.array;
                const HostArray& b = input->second.array;
                if (std::tie(a.data, a.type, a.strides, a.start) != std::tie(b.data, b.type, b.strides, b.start) ||
                    a.pointer_axes != b.pointer_axes)
                    continue;
                a.buffer_cells = std::max(a.buffer_cells, b.buffer_cells);
                output.cells.needed = united(std::move(output.cells.needed), input->second.cells.needed);
                output.names.push_back(alias);
                blocks_.erase(input);
            }
        }
    }

    void require_apart() const {
        for (const auto& [output, block] : blocks_)
            for (const auto& [name, other] : blocks_)
                if (name != output && (overlap(block.cells.written, other.cells.needed) ||
                                       overlap(block.cells.written, other.cells.written)))
                    refuse({}, cat("'{0}' and '{1}' overlap in memory, and the region writes '{0}'", output, name));
    }

    static Traffic copy_back(const std::list<DeviceCopy>& copies) {
        Traffic traffic;
        try {
            for (const DeviceCopy& copy : copies) {
                copy.copy_back();
                traffic = {traffic.bytes_in + copy.bytes_in(), traffic.bytes_out + copy.bytes_out()};
            }
        } catch (const std::exception& error) {
            throw LostResults(error.what());
        }
        return traffic;
    }

    Region& region_;
    const ir::Kernel& kernel_;
    std::map<std::string, Passed> passed_;
    Arguments arguments_;
    ir::Values integers_;
    ir::Values sizes_;
    std::map<std::string, Block> blocks_;
};

Region::Region(const std::string& source, const std::string& arguments)
    : function_(load_text(source, "")), uses_(*FunctionAccess::state(function_).as_written) {
    for (const auto& word : split(arguments, ' ')) {
        Parameter& parameter =
            parameters_.emplace_back(Parameter{&uses_.kernel.variable(word.substr(0, word.size() - 2))});
        if (std::isdigit(word.back()) != 0) {
            parameter.pointer_axes = word.back() - '0';
        } else {
            parameter.passing = static_cast<Passing>(word.back());
        }
    }
}

Traffic Region::run(void* const* addresses, const unsigned long* sizes, Device device) {
    return Call(*this, addresses, sizes).run(device);
}

std::shared_ptr<const Region::Reach> Region::recall(const ir::Values& integers) {
    const std::lock_guard lock(mutex_);
    const auto found = reaches_.find(integers);
    return found != reaches_.end() ? found->second : nullptr;
}

void Region::remember(const ir::Values& integers, std::shared_ptr<const Reach> reach) {
    // A region in a loop may have new integers in each call.
    constexpr std::size_t most_kept = 1024;
    const std::lock_guard lock(mutex_);
    if (reaches_.size() == most_kept) reaches_.clear();
    reaches_[integers] = std::move(reach);
}

}  // namespace polyc::offload
