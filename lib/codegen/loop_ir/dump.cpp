#include "codegen/loop_ir/dump.h"

#include "codegen/text/lines.h"

namespace polyc::codegen {
namespace {

class Dumper : LinePrinter {
  public:
    std::string run(const Program& program) {
        for (const auto& function : program.functions) print(function, &function - program.functions.data());
        nested("host", [&] { print(program.steps); });
        return text_;
    }

  private:
    void nested(const std::string& head, const std::function<void()>& body) {
        line(head);
        ++depth_;
        body();
        --depth_;
    }

    void nested(const std::string& head, const Block& block) {
        nested(head, [&] { print(block); });
    }

    static std::string described(const Storage& storage) {
        return cat("{} : {}{}{}", storage.name, type_name(storage.type),
                   storage.lanes > 0 ? cat("x{}", storage.lanes) : "",
                   storage.extents.empty() ? "" : cat("[{}]", join(storage.extents)));
    }

    void print(const std::vector<HostStep>& steps) {
        for (const auto& step : steps) {
            if (step.iname.empty()) line(cat("launch {}", step.function));
            if (!step.iname.empty())
                nested(cat("for {} from {} to {}", step.iname, to_string(step.low), to_string(step.high)),
                       [&] { print(step.body); });
        }
    }

    void print(const DeviceFunction& function, std::ptrdiff_t number) {
        const auto& extents = function.launch.extents;
        const auto block = extents.begin() + schedule::first_thread_axis;
        nested(cat("function {}: grid ({}), block ({})", number, ir::to_string({extents.begin(), block}),
                   ir::to_string({block, extents.end()})),
               [&] {
                   for (const auto& storage : function.shared)
                       line(cat("shared {}{}", described(storage), storage.is_swizzled ? ", swizzled" : ""));
                   for (const auto& storage : function.per_thread) line("for each thread " + described(storage));
                   if (!function.lookahead.body.empty())
                       nested(cat("for the block {} ahead", function.lookahead.blocks), function.lookahead.body);
                   print(function.body);
               });
    }

    void print(const Block& block) {
        for (const auto& statement : block) std::visit([&](const auto& action) { print(action); }, statement.action);
    }

    void print(const Declare& it) {
        line(cat("declare {}{}", described(it.storage),
                 it.value       ? " = " + to_string(it.value)
                 : it.is_zeroed ? " = 0"
                                : ""));
    }
    void print(const Assign& it) { line(cat("{} = {}", to_string(it.target), to_string(it.value))); }
    void print(const For& it) {
        nested(cat("{} {} in [{}, {}){}{}",
                   it.is_simd       ? "simd"
                   : it.is_unrolled ? "unroll"
                                    : "for",
                   it.iname, to_string(it.low), to_string(it.end), it.step == 1 ? "" : cat(" by {}", it.step),
                   it.condition ? " while " + to_string(it.condition) : ""),
               it.body);
    }
    void print(const If& it) {
        nested("if " + to_string(it.condition), it.then);
        if (!it.otherwise.empty()) nested("else", it.otherwise);
    }
    void print(const Perform& it) { line(to_string(it.call)); }
    void print(const Produce& it) { nested(cat("in each {}", it.thread), it.body); }
    void print(const ForBlocks& it) {
        nested(it.is_paired ? "for each block, in pairs" : cat("for each block, in bands of {}", it.band), it.body);
    }
    void print(const Barrier& /*it*/) { line("barrier"); }
    void print(const VectorMove& it) {
        line(cat("{} {} cells at {} {} {}, {} bytes at a time", it.is_store ? "store" : "load", it.lanes,
                 to_string(it.first_cell), it.is_store ? "from" : "into", to_string(it.vector), it.width));
    }
    void print(const AsyncCopy& it) {
        line(cat("start to copy {} cells from {} to {}, {} bytes at a time{}", it.cells, to_string(it.first_source),
                 to_string(it.first_target), it.width,
                 it.condition ? ", or zeros unless " + to_string(it.condition) : ""));
    }
    void print(const Atomic& it) {
        if (it.lanes > 1)
            return line(cat("atomic {} cells from {} + {}, {} bytes at a time", it.lanes, to_string(it.target),
                            to_string(it.value), it.width));
        line(cat("atomic {} {} {}", to_string(it.target),
                 it.old.empty() ? operator_symbol(it.op) : cat("as {}, =", it.old), to_string(it.value)));
    }
    void print(const AllReduce& it) {
        line(cat("all-reduce {} by {} over {} threads{}", ir::to_string(it.cells), to_string(it.step.reduction),
                 it.group.threads, it.group.stride > 1 ? cat(", {} apart", it.group.stride) : ""));
    }
    void print(const Prefetch& it) {
        line(cat("prefetch {} cells at {}", to_string(it.cells), to_string(it.first_cell)));
    }
};

}  // namespace

std::string dump(const Program& program) {
    return Dumper().run(program);
}

}  // namespace polyc::codegen
