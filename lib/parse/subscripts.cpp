#include "parse/subscripts.h"

#include "ir/index_math.h"
#include "support/integers.h"

namespace polyc::parse {
namespace {

Expr tidied(const Expr& expr) {
    return is_index(expr) ? simplify(expr) : expr;
}

}  // namespace

Expr position_of(const std::vector<Expr>& subscripts, const std::vector<Expr>& shape) {
    Expr position = subscripts.empty() ? ir::integer(0) : subscripts[0];
    for (std::size_t axis = 1; axis < subscripts.size(); ++axis) position = position * shape[axis] + subscripts[axis];
    return position;
}

std::vector<Expr> subscripts_at(const Expr& position, const std::vector<Expr>& shape) {
    std::vector<Expr> subscripts(shape.size());
    Expr rest = position;
    for (std::size_t axis = shape.size(); axis-- > 1;) {
        subscripts[axis] = make(Op::Modulo, {rest, shape[axis]}, position->where);
        rest = make(Op::FloorDivide, {rest, shape[axis]}, position->where);
    }
    subscripts.at(0) = rest;
    return subscripts;
}

Expr counted_range(const Expr& range, std::size_t axis, const Expr& extent) {
    const auto part = [&](std::size_t i) { return range->args[i]->op == Op::None ? nullptr : range->args[i]; };
    if (part(2) && (part(2)->op != Op::Integer || part(2)->integer == 0))
        refuse(range->where, "the step of a slice is a constant other than 0");
    if (any_of(range->args, [](const Expr& end) { return end->op == Op::Float; }))
        refuse(range->where, "the ends of a slice are integers");
    const std::int64_t step = part(2) ? part(2)->integer : 1;
    for (const Expr& end : {part(0), step > 0 ? part(1) : nullptr})
        if (end && end->op == Op::Integer && end->integer < 0)
            Refusal(range->where, "a slice does not count from the end of an axis")
                .help("write the subscript itself, as in a[0:n - 1]")
                .raise();
    if (step < 0 && !part(0) && !extent)
        refuse(range->where, "a slice that runs backward needs a start, or an array with a declared shape");
    const Expr start = part(0) ? part(0) : step > 0 ? ir::integer(0) : tidied(extent - ir::integer(1));
    const Expr stop = part(1) ? part(1) : step > 0 ? extent : ir::integer(-1);
    ir::Node counter{.op = Op::Slice, .integer = static_cast<std::int64_t>(axis), .where = range->where};
    const std::int64_t pace = step > 0 ? step : checked_subtract(0, step);
    if (stop) {
        const Expr span = step > 0 ? stop - start : start - stop;
        counter.args = {
            tidied(pace == 1 ? span : make(Op::FloorDivide, {span + ir::integer(pace - 1), ir::integer(pace)}))};
    }
    const Expr distance = ir::integer(pace) * make(std::move(counter));
    return step > 0 ? start + distance : start - distance;
}

}  // namespace polyc::parse
