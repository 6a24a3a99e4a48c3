// buffer_array: a tile that is filled, used in place of an array, and stored. The check treats the fill and the store
// as accesses to the array at the times of the uses that they serve.

#include "ir/accesses.h"
#include "ir/affine_conversion.h"
#include "ir/dependencies.h"
#include "ir/index_math.h"
#include "parse/names.h"
#include "schedule/instances.h"
#include "transforms/calls.h"
#include "transforms/edits.h"
#include "transforms/loops/loops.h"
#include "transforms/staging/footprints.h"

namespace polyc::transforms {
namespace {

using ir::Access;

class Bufferer {
  public:
    Bufferer(ir::Kernel& kernel, const std::string& array, const Names& sweep, const BufferOptions& options,
             Location at)
        : kernel_(kernel),
          array_(kernel.variable(array)),
          sweep_(sweep.names),
          options_(options),
          at_(std::move(at)),
          selection_(kernel, options.within),
          accesses_(accesses_by_variable(kernel)[array]) {}

    void run() {
        choose_writes();
        add_reads();
        choose_bounds();
        buffer_ = add_temporary_like(kernel_, array_.name, array_.name + "_buf", Role::Buffer, at_);
        kernel_.variables.at(buffer_).space = address_space(options_.temporary_scope);
        for (std::size_t axis = 0; axis < array_.shape.size(); ++axis) plan_axis(axis);

        Instruction fill = make_copy("init", false);
        Instruction store = make_copy("store", true);
        if (!options_.init_expression.empty() && !(footprint(false) & kernel_.context()).implies(footprint(true)))
            refuse({},
                   cat("with an init_expression, each cell of '{}' that these loops read must be one that they write",
                       array_.name));
        Nestings wishes;
        for (const auto& use : uses_)
            for (const auto& iname : user(use).inames)
                for (const auto& outer : outer_)
                    if (!contains(outer_, iname)) add_once(wishes, std::pair(outer, iname));
        connect(fill, store);
        redirect_uses();
        kernel_.instructions.push_back(std::move(fill));
        kernel_.instructions.push_back(store);
        if (!options_.stores) remove_instruction(kernel_, store.id);
        sort_instructions(kernel_);
        nest_loops(kernel_, wishes);
    }

  private:
    const Instruction& user(const Access& access) const { return kernel_.instructions[access.instruction]; }
    bool can_use_buffer(const Access& access) const {
        const Instruction& instruction = user(access);
        return selection_.has(instruction) && !instruction.assignment().is_atomic && !instruction.stamp.empty() &&
               instruction.stamp.conditions.empty() && !instruction.has_bound(array_.name);
    }

    /// The inames that an expression of `instruction` changes with, also through the data that it reads.
    NameSet loops_of(const Expr& expr, const Instruction& instruction) const {
        NameSet loops = variables_in(expr);
        NameSet read = ir::variables_read({.values = {expr}});
        read.insert(loops.begin(), loops.end());
        for (const auto& writer : kernel_.instructions)
            if (any_of(read, [&](const std::string& name) { return writer.writes(name); }))
                loops.insert(writer.inames.begin(), writer.inames.end());
        std::erase_if(loops, [&](const std::string& name) { return !instruction.has_iname(name); });
        return loops;
    }

    /// The access's version, with the parts of the stamp that it names put in.
    std::vector<Expr> version(const Access& access) const {
        // A promise about the user's subscripts says nothing of the cells that a copy touches.
        if (!array_.is_temporary()) return std::vector(access.expr->version.size(), ir::make({.op = Op::None}));
        return schedule::Instance(kernel_, access, "").version();
    }

    void choose_writes() {
        const auto is_swept = [&](const std::string& iname) { return contains(sweep_, iname); };
        for (const auto& access : accesses_)
            if (access.is_write && can_use_buffer(access) && (sweep_.empty() || any_of(user(access).inames, is_swept)))
                uses_.push_back(access);
        if (uses_.empty())
            refuse({}, cat("nothing writes '{}'{}", array_.name, sweep_.empty() ? "" : " inside " + join(sweep_)));
        // The write in the most loops is the one that a buffer saves the most on.
        model_ = *std::max_element(uses_.begin(), uses_.end(), [&](const Access& a, const Access& b) {
            return user(a).inames.size() < user(b).inames.size();
        });
        NameSet outer;
        for (const auto& index : model_.expr->args)
            if (NameSet loops = loops_of(index, user(model_)); is_affine(index) || !any_of(loops, is_swept))
                outer.merge(loops);
        for (const auto& component : version(model_)) outer.merge(loops_of(component, user(model_)));
        std::erase_if(outer, is_swept);
        // An access that cannot use the buffer needs the array up to date in each iteration of the loops that it
        // shares.
        NameSet shared;
        for (const auto& access : accesses_)
            if (!can_use_buffer(access) || !is_inside(user(access), outer))
                shared.insert(user(access).inames.begin(), user(access).inames.end());
        for (const auto& iname : user(model_).inames)
            if (outer.contains(iname) || (shared.contains(iname) && !is_swept(iname))) outer_.push_back(iname);
        std::erase_if(uses_, [&](const Access& write) { return !fits_model(write); });
    }

    bool fits_model(const Access& access) const {
        return can_use_buffer(access) && is_inside(user(access), outer_) && same(version(access), version(model_));
    }

    /// Those that may read a cell that is written in the same iteration of the outer loops.
    void add_reads() {
        const std::vector<Access> writes = uses_;
        const std::vector<Expr> iteration = version_of(outer_);
        const auto meets_a_write = [&](const Access& read) {
            const schedule::Instance a(kernel_, read, "'a");
            return any_of(writes, [&](const Access& write) {
                const schedule::Instance b(kernel_, write, "'b");
                return !(a.set() & b.set() & kernel_.context() & schedule::may_agree(a.indices(), b.indices()) &
                         schedule::may_agree(a.own(iteration), b.own(iteration)))
                            .is_empty();
            });
        };
        std::vector<Access> wanted;
        for (const auto& access : accesses_)
            if (!access.is_write && fits_model(access) && meets_a_write(access)) wanted.push_back(access);
        // Equal expressions are redirected together, so the buffer must hold the cells of them all.
        for (const auto& access : accesses_)
            if (!access.is_write && any_of(wanted, [&](const Access& read) {
                    return read.instruction == access.instruction && same(read.expr, access.expr);
                }))
                uses_.push_back(access);
        for (const auto& use : uses_)
            if (ir::variables_read({.values = use.expr->args}).contains(array_.name))
                refuse({}, cat("'{}' cannot be buffered, as it is read in its own subscripts", array_.name));
    }

    void choose_bounds() {
        for (const auto& bound : user(model_).bounds) {
            const auto is_set_outside = [&](const Instruction& writer) {
                return !writer.writes(bound->name) ||
                       all_of(writer.inames, [&](const std::string& iname) { return contains(outer_, iname); });
            };
            const auto has_it = [&](const Access& use) {
                return any_of(user(use).bounds, [&](const Expr& other) { return same(other, bound); });
            };
            if (all_of(kernel_.instructions, is_set_outside) && all_of(uses_, has_it)) bounds_.push_back(bound);
        }
        for (const auto& component : version(model_))
            if (!is_steady(component))
                refuse({},
                       cat("'{}' is a new temporary in each iteration of a loop that is to be buffered", array_.name));
    }

    bool is_known(const std::string& name) const {
        return kernel_.is_parameter(name) || contains(outer_, name) ||
               any_of(bounds_, [&](const Expr& bound) { return bound->name == name; });
    }

    /// Whether it has one value from the fill to the store.
    bool is_steady(const Expr& expr) const {
        bool known = all_of(loops_of(expr, user(model_)), [&](const std::string& name) { return is_known(name); });
        rewrite(expr, [&](const Expr& node) {
            known = known && (node->op != Op::Variable || node->name[0] == '@' || is_known(node->name));
            return node;
        });
        return known;
    }

    std::string copy_iname(std::string_view job, std::size_t axis) const {
        return new_loop_name(kernel_, cat("{}_{}_{}", array_.name, job, axis_label(array_, axis)));
    }

    void plan_axis(std::size_t axis) {
        const Expr& first = model_.expr->args[axis];
        const auto all_subscripts = [&](auto predicate) {
            return all_of(uses_, [&](const Access& use) { return predicate(use.expr->args[axis]); });
        };
        TileAxis& planned = axes_.emplace_back(TileAxis{"", first});
        Expr extent;
        const bool is_sure = all_of(
            uses_, [&](const Access& use) { return use.is_certain && user(use).bounds.size() == bounds_.size(); });
        // Where data decides whether a use runs, a subscript that is not affine may be out of range.
        if (is_steady(first) && all_subscripts([&](const Expr& other) { return same(other, first); }) &&
            (is_affine(first) || is_sure))
            return;
        if (all_subscripts(ir::is_affine)) {
            std::vector<Touch> touches;
            for (const auto& use : uses_) touches.push_back({use.domain, use.expr->args[axis]});
            const auto [base, length] =
                best_base(kernel_, touches, [&](const std::string& name) { return is_known(name); });
            planned.base = base;
            if (length == 1) {
                for (const std::string_view job : {"init", "store"})
                    keep_loop_name(kernel_, copy_iname(job, axis), at_);
                return;
            }
        } else {
            planned.base = ir::integer(0);
            extent = array_.shape[axis];
            if (!extent)
                refuse({}, cat("a subscript of '{}' is not affine, so it needs a declared shape", array_.name));
        }
        planned.iname = cat("#cell{}", axis);
        kernel_.variables.at(buffer_).shape.push_back(extent);
    }

    std::vector<Expr> coordinates() const { return mapped(axes_, &TileAxis::coordinate); }

    /// Whether each point of its domain writes a cell that is known.
    bool surely_writes(const Access& use) const {
        for (std::size_t axis = 0; axis < axes_.size(); ++axis)
            if (!axes_[axis].iname.empty() && !to_affine(use.expr->args[axis])) return false;
        return use.is_write && use.is_certain && user(use).bounds.size() == bounds_.size();
    }

    /// The points at which a use needs what the array held before the fill.
    Set exposed(const Access& use) const {
        if (use.is_write) return surely_writes(use) ? Set::empty() : use.domain;
        const schedule::Instance read(kernel_, use, "");
        std::vector<Expr> lifetime = version_of(outer_);
        for (const auto& bound : bounds_) lifetime.push_back(ir::variable(bound->name));
        Set points = use.domain;
        for (std::size_t axis = 0; axis < axes_.size(); ++axis)
            if (!axes_[axis].iname.empty() && !to_affine(use.expr->args[axis])) return points;
        for (const auto& other : uses_) {
            if (!surely_writes(other)) continue;
            const schedule::Instance write(kernel_, other, "'w");
            const Set fed = write.set() & comes_first(write, read) &
                            schedule::may_agree(write.indices(), read.indices()) &
                            schedule::may_agree(write.own(lifetime), lifetime);
            points = points - fed.onto([](const std::string& name) { return !name.ends_with("'w"); });
        }
        return points;
    }

    Set footprint(bool only_writes) const {
        return cells_of([&](const Access& use) { return only_writes && !use.is_write ? Set::empty() : use.domain; });
    }

    /// Filling more than is needed keeps guards simple, but the other cells of a temporary may never have been written.
    Set cells_to_fill() const {
        Set all = footprint(false);
        if (!options_.init_expression.empty()) return all;
        const Set needed = cells_of([&](const Access& use) { return exposed(use); });
        if ((needed & kernel_.context()).is_empty()) return Set::empty();
        return array_.is_temporary() && !all.implies(needed) ? needed : all;
    }

    Set cells_of(const std::function<Set(const Access&)>& points_of) const {
        const std::vector<Expr> cell = coordinates();
        Set cells = Set::empty();
        for (const auto& use : uses_) {
            Set touched = points_of(use);
            for (std::size_t axis = 0; axis < axes_.size(); ++axis)
                if (!axes_[axis].iname.empty())
                    touched = touched & schedule::may_agree({cell[axis]}, {use.expr->args[axis]});
            cells = (cells | touched.onto([&](const std::string& name) {
                        return name[0] == '#' || is_known(name);
                    })).simplified();
        }
        return inside_array(kernel_, cells, cell, array_);
    }

    Expr buffer_cell(const std::vector<Expr>& subscripts, const Location& where) const {
        std::vector<Expr> indices;
        for (std::size_t axis = 0; axis < axes_.size(); ++axis)
            if (!axes_[axis].iname.empty()) indices.push_back(subscripts[axis] - axes_[axis].base);
        return with_version(simplify_subscripts(element(buffer_, std::move(indices), where)), version_of(outer_));
    }

    Expr promised(const std::string& text, const ir::Substitution& names) const {
        ir::Substitution placeholders;
        for (const auto& entry : names) placeholders[entry.first] = ir::variable("#" + entry.first);
        Expr value = parse::resolve_expression(text, kernel_, placeholders);
        NameSet used = variables_in(value);
        used.merge(ir::variables_read({.values = {value}}));
        for (const auto& name : used)
            if (name[0] != '#' && (!contains(kernel_.arguments, name) || kernel_.variable(name).is_array))
                refuse({}, cat("'{}' may only use {} and scalar arguments, not '{}'", text, join(keys(names)), name));
        if (names.contains("buffer") && !used.contains("#buffer"))
            refuse({}, cat("the store_expression '{}' does not use 'buffer'", text));
        for (const auto& [name, cell] : names) value = substitute(value, {{"#" + name, cell}});
        return value;
    }

    Instruction make_copy(std::string_view job, bool is_store) {
        const Expr base = with_version(element(array_.name, coordinates(), at_), version(model_));
        const Expr buffer = buffer_cell(coordinates(), at_);
        const std::string& text = is_store ? options_.store_expression : options_.init_expression;
        ir::Substitution names = {{"base", base}};
        if (is_store) names["buffer"] = buffer;
        Instruction copy{.id = kernel_.fresh_id(cat("{}_{}", job, array_.name)),
                         .targets = {is_store ? base : buffer},
                         .values = {text.empty() ? (is_store ? buffer : base) : promised(text, names)},
                         .inames = outer_,
                         .domain = is_store ? footprint(true) : cells_to_fill(),
                         .bounds = bounds_,
                         .where = at_,
                         .payload = ir::AssignmentFacts{.stored_buffer = is_store ? buffer_ : ""}};
        for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
            if (axes_[axis].iname.empty()) continue;
            const std::string iname = copy_iname(job, axis);
            kernel_.inames[iname] = {.tag = ir::parse_tag(options_.default_tag), .where = at_, .tagged_at = at_};
            copy.inames.push_back(axes_[axis].iname);
            rename_iname_in(copy, axes_[axis].iname, iname);
        }
        return copy;
    }

    void connect(Instruction& fill, Instruction& store) {
        std::set<std::size_t> users;
        for (const auto& use : uses_) users.insert(use.instruction);
        NameSet inputs = variables_read(store);
        inputs.insert(array_.name);
        const ir::DependencyGraph graph(kernel_.instructions);
        for (std::size_t i = 0; i < kernel_.instructions.size(); ++i) {
            Instruction& other = kernel_.instructions[i];
            const bool is_barrier = other.kind == Instruction::Kind::GlobalBarrier;
            const bool writes_input = any_of(inputs, [&](const std::string& name) { return other.writes(name); });
            if (users.contains(i)) {
                other.depends_on.push_back(fill.id);
                store.depends_on.push_back(other.id);
            } else if (i < *users.begin()) {
                if (writes_input || (is_barrier && graph.waits_for(*users.begin(), i)))
                    fill.depends_on.push_back(other.id);
                if (touches(other, array_.name)) store.depends_on.push_back(other.id);
            } else if (i > *users.rbegin() && (writes_input || touches(other, array_.name) ||
                                               (is_barrier && graph.waits_for(i, *users.rbegin())))) {
                other.depends_on.push_back(store.id);
            }
        }
    }

    void redirect_uses() {
        for (const auto& use : uses_) {
            Instruction& instruction = kernel_.instructions[use.instruction];
            const Expr cell = buffer_cell(use.expr->args, use.expr->where);
            if (use.is_write) {
                instruction.targets[0] = cell;
                continue;
            }
            rewrite_reads(instruction, [&](const Expr& expr) {
                // Only a rule that reads the array is expanded, so that others can still be precomputed.
                const Expr plain = rewrite(expr, [&](const Expr& node) {
                    const bool hides_read =
                        node->op == Op::RuleUse && ir::variables_read({.values = {node}}).contains(array_.name);
                    return hides_read ? apply_rule(node) : node;
                });
                return rewrite(plain, [&](const Expr& node) {
                    return node->op == Op::Element && same(inline_rules(node), use.expr) ? cell : node;
                });
            });
        }
    }

    ir::Kernel& kernel_;
    const ir::Variable& array_;
    Inames sweep_;
    const BufferOptions& options_;
    Location at_;
    Selection selection_;
    std::vector<Access> accesses_;
    std::vector<Access> uses_;
    Access model_;  ///< The write that decides the buffer's loops.
    Inames outer_;
    std::vector<Expr> bounds_;  ///< The scalars that bound the uses' loops, and that are set before the fill.
    std::string buffer_;
    std::vector<TileAxis> axes_;
};

void buffer_array(ir::Kernel& kernel, const Call& call) {
    const std::string array = call.text("var_name");
    const Names sweep = call.names("buffer_inames");
    require_inames(kernel, sweep);
    const ir::Variable& variable = require_variable(kernel, array);
    if (variable.role == Role::Accumulator || variable.role == Role::Derived || variable.temporary().copy_axes > 0)
        refuse({}, cat("'{}' cannot be buffered: it is an accumulator, a tile, or privatized", array));
    const Expr& store = call.value("store_expression");
    const BufferOptions options = {.init_expression = to_formula(call.value("init_expression")),
                                   .store_expression = is_false(store) ? "" : to_formula(store),
                                   .stores = !is_false(store),
                                   .within = call.text("within"),
                                   .default_tag = call.text("default_tag"),
                                   .temporary_scope = call.text("temporary_scope")};
    Bufferer(kernel, array, sweep, options, call.where()).run();
}

const Declaration declared_buffer_array(
    "buffer_array(var_name: text, buffer_inames: names, init_expression: formula = None, "
    "store_expression: formula_or_false = None, within: text = None, default_tag: tag = 'l.auto', "
    "temporary_scope: text = None, unused fetch_bounding_box: flag = False)",
    buffer_array, "Holds the cells of an array that some loops write in a temporary, and stores them once.");

}  // namespace
}  // namespace polyc::transforms
