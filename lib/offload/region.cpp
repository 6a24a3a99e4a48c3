#include "offload/region.h"

#include <list>

#include "domain/budget.h"
#include "driver/api/function_state.h"
#include "interp/arithmetic.h"
#include "support/scalar_types.h"

namespace polyc::offload {

class Region::Call {
  public:
    Call(Region& region, void* const* addresses, const unsigned long* sizes)
        : region_(region), kernel_(region.uses_.kernel) {
        for (const Parameter& parameter : region.parameters_) {
            const ir::Variable& variable = *parameter.variable;
            const Passed& passed = passed_[variable.name] = {parameter, static_cast<std::byte*>(*addresses++), *sizes++};
            if (!variable.is_array && parameter.passing != Passing::Extent) take_scalar(passed);
        }
    }

    Traffic run(Device device) {
        auto reach = region_.recall(integers_);
        if (!reach || !all_of(reach->readings, [&](const auto& reading) { return still_holds(reading); }))
            region_.remember(integers_, reach = analyze());
        if (reach->failure) throw *reach->failure;
        for (const auto& [name, length] : reach->extents) arguments_[name] = length;
        for (const auto& [name, passed] : passed_) add_memory(passed, *reach);
        require_apart();

        std::optional<runtime::ContextScope> context;
        if (device == Device::Cuda) context.emplace(nullptr);
        std::list<DeviceCopy> copies;
        for (const auto& [array, cells] : memory_)
            if (kernel_.variable(array.name).is_array)
                arguments_[array.name] = copies.emplace_back(array, cells, context.has_value()).tensor();
        try {
            region_.function_(arguments_, {.device = device});
            if (context) runtime::synchronize(nullptr);
        } catch (const Error& error) {
            // It may have taken seconds of compiling to find this out.
            region_.remember(integers_, std::make_shared<const Reach>(Reach{reach->readings, {}, {}, error}));
            throw;
        }
        return copy_back(copies);
    }

  private:
    struct Passed : Parameter {
        std::byte* address = nullptr;
        std::size_t pointed_bytes = 0;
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
    HostArray array_of(const Passed& passed, const ir::Values& extents, const Box& box) const {
        HostArray array{passed.variable->name, *passed.variable->type, passed.address, passed.pointer_axes};
        ir::Values sizes = integers_;
        sizes.insert(extents.begin(), extents.end());
        for (const Expr& extent : passed.variable->shape) {
            const std::size_t axis = array.shape.size();
            const auto length = ir::evaluate(extent, sizes);
            if (!length && (axis > passed.pointer_axes || !box))
                refuse({}, cat("the length of the rows of '{}' is not known", array.name));
            array.shape.push_back(std::max<std::int64_t>(length ? *length : (*box)[axis].high.value_or(-1) + 1, 0));
        }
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
        const HostArray array = array_of(passed, {}, cells);
        return values_in(runs_of(array, within_shape(passed, array, cells)), array.type);
    }

    bool still_holds(const Reach::Reading& reading) const {
        const Interval now = values_of(reading.array, reading.cells);
        return now.low == reading.values.low && now.high == reading.values.high;
    }

    std::shared_ptr<const Reach> analyze() const {
        if (const auto broken = driver::broken_assumption(kernel_, driver::bind(kernel_, arguments_, {})))
            throw Error(Error::Kind::Refused, {*broken});
        const AnalysisBudget budget;
        Reach reach;
        reach.footprints = find_footprints(region_.uses_, integers_, [&](const std::string& array, const Box& cells) {
            return reach.readings.emplace_back(Reach::Reading{array, cells, values_of(array, cells)}).values;
        });
        reach.extents = least_extents(reach.footprints);
        return std::make_shared<const Reach>(std::move(reach));
    }

    ir::Values least_extents(const std::map<std::string, Footprint>& footprints) const {
        std::vector<std::string> open;
        for (const auto& [name, passed] : passed_)
            if (passed.passing == Passing::Extent) open.push_back(name);
        if (open.empty()) return {};
        Set possible = with_values(kernel_.context(), integers_);
        for (const auto& [name, footprint] : footprints) {
            const Box box = joined(footprint.read, footprint.written);
            for (std::size_t axis = 0; box && axis < box->size(); ++axis) {
                const Expr& extent = kernel_.variable(name).shape[axis];
                if (const auto last = (*box)[axis].high; last && extent->op == Op::Variable && contains(open, extent->name))
                    possible = possible & Set{less(Affine::number(*last), Affine::name(extent->name))};
            }
        }
        if (possible.is_empty()) refuse({}, "the kernel's assumptions do not hold at these sizes");
        return possible.sample(open);
    }

    /// The size of a variable-length row is fixed at its declaration, and the kernel has only the integers' values now.
    static void require_same_rows(const Passed& passed, const HostArray& array) {
        std::size_t bytes = size_of(array.type);
        for (std::size_t axis = array.shape.size(); bytes != passed.pointed_bytes; bytes *= array.shape[axis])
            if (axis-- <= 1) refuse({}, cat("'{}' has other rows or cells than the kernel was made for", array.name));
    }

    void add_memory(const Passed& passed, const Reach& reach) {
        const std::string& name = passed.variable->name;
        if (!passed.variable->is_array) {
            // A written array may hold the scalar.
            if (passed.passing == Passing::Object)
                memory_.push_back({{name}, {.needed = {{passed.address, 0, passed.pointed_bytes}}}});
            return;
        }
        const Footprint& footprint = reach.footprints.at(name);
        const HostArray array = array_of(passed, reach.extents, {});
        const Box needed = footprint.writes_whole_box ? footprint.read : joined(footprint.read, footprint.written);
        if ((needed || footprint.written) && passed.pointer_axes == 0) require_same_rows(passed, array);
        if (footprint.written && passed.pointer_axes > 0 &&
            overlaps_itself(runs_of(array, within_shape(passed, array, joined(footprint.read, footprint.written)))))
            refuse({}, cat("rows of '{}' overlap in memory, and the region writes it", name));
        memory_.push_back({array,
                           {runs_of(array, within_shape(passed, array, needed)),
                            runs_of(array, within_shape(passed, array, footprint.written)), footprint.writes_whole_box}});
    }

    void require_apart() const {
        for (const auto& [output, cells] : memory_) {
            if (cells.written.empty()) continue;
            for (const auto& [other, its_cells] : memory_)
                if (&other != &output && (overlap(cells.written, its_cells.needed) || overlap(cells.written, its_cells.written)))
                    refuse({}, cat("'{0}' and '{1}' overlap in memory, and the region writes '{0}'", output.name, other.name));
        }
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
    std::vector<std::pair<HostArray, Cells>> memory_;
};

Region::Region(const std::string& source, const std::string& arguments)
    : function_(load_text(source, "")), uses_(*FunctionAccess::state(function_).as_written) {
    for (const auto& word : split(arguments, ' ')) {
        Parameter& parameter = parameters_.emplace_back(Parameter{&uses_.kernel.variable(word.substr(0, word.size() - 2))});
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
