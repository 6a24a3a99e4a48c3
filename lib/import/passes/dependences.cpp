#include "import/passes/dependences.h"

#include "ir/affine_conversion.h"

namespace polyc::import {

Set conflicts(const Access& a, const Access& b) {
    ir::Substitution primed;
    for (const auto& iname : b.inames) primed[iname] = ir::variable(iname + "'");
    Set pairs =
        a.domain & b.domain.renamed([&](const std::string& name) { return primed.contains(name) ? name + "'" : name; });
    for (std::size_t axis = 0; axis < a.cell->args.size(); ++axis)
        pairs = pairs & ir::may_be(make(Op::Equal, {a.cell->args[axis], substitute(b.cell->args[axis], primed)}), true);
    return pairs;
}

Set ordered(const Access& a, const Access& b, bool is_first) {
    Set result = Set::empty();
    Set so_far;
    for (std::size_t i = 0; i < std::min(a.inames.size(), b.inames.size()) && a.inames[i] == b.inames[i]; ++i) {
        const Affine own = Affine::name(a.inames[i]);
        const Affine other = Affine::name(a.inames[i] + "'");
        result = result | (so_far & Set{is_first ? less(own, other) : less(other, own)});
        so_far = so_far & Set{equal(own, other)};
    }
    return (a.position <= b.position) == is_first ? result | so_far : result;
}

}  // namespace polyc::import
