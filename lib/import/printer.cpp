#include <cmath>
#include <utility>

#include "import/passes/passes.h"
#include "ir/affine_conversion.h"
#include "ir/index_math.h"

namespace polyc::import {
namespace {

using Role = Variable::Role;

constexpr std::size_t line_width = 120;
constexpr std::size_t indent_width = 4;

/// Where to break a line that is too long: before the last operator that fits, among those in the fewest brackets.
std::size_t find_break(const std::string& line) {
    std::size_t best = std::string::npos;
    int best_depth = 0;
    int depth = 0;
    for (std::size_t at = 0; at + 2 < line_width; ++at) {
        depth += contains(std::string_view("([{"), line[at]) ? 1 : contains(std::string_view(")]}"), line[at]) ? -1 : 0;
        const auto is_next = [&](std::string_view word) { return std::string_view(line).substr(at).starts_with(word); };
        const bool is_seam = is_next(" + ") || is_next(" - ") || is_next(" / ") || is_next(" if ") ||
                             is_next(" else ") || is_next(" and ") || is_next(" or ") || is_next(" {id") ||
                             is_next(" {dep");
        if (!is_seam || at < line_width / 2 || (best != std::string::npos && depth > best_depth)) continue;
        best = at;
        best_depth = depth;
    }
    return best;
}

/// For an array of 100 cells, `n <= 100` says more than `n < 101`.
Expr with_inclusive_limit(const Expr& node) {
    if (node->op != Op::Less || node->args[1]->op != Op::Integer) return node;
    return make(Op::LessEqual, {node->args[0], node->args[1] - ir::integer(1)});
}

/// `a or b`, where isl says `a or b and not a`. The simplest come first.
Expr as_alternatives(const Set& set) {
    std::vector<Conjunction> pieces = set.pieces();
    if (pieces.size() < 2) return ir::to_expr(set);
    std::stable_sort(pieces.begin(), pieces.end(), [](const auto& a, const auto& b) { return a.size() < b.size(); });
    std::vector<Expr> alternatives;
    Set rest;
    for (const Conjunction& constraints : pieces) {
        const Set piece(constraints);
        alternatives.push_back(ir::to_expr(piece.given(rest)));
        rest = rest - piece;
    }
    return fold(Op::Or, alternatives);
}

class Printer {
  public:
    explicit Printer(Program& program) : program_(program), options_(ordering_options(program)) {}

    Listing run() {
        choose_names();
        const std::string& name = program_.name;
        line(0, "kernel " + name, program_.where);
        for (const auto& remark : program_.remarks) line(1, "# " + remark, program_.where);
        declarations();
        line(0, "", program_.where);
        body(program_.body, 1);
        line(0, "end", program_.where);
        listing_.schedule = cat("schedule auto for {}\n{}    auto_schedule()\nend\n", name, promises());
        for (const auto& size : program_.sizes) listing_.arguments[name_of(size)] = program_.variables.at(size).host;
        for (const auto& argument : program_.arguments)
            listing_.arguments[argument] = program_.variables.at(argument).host;
        listing_.checks = program_.checks;
        listing_.epilogue = program_.epilogue;
        return std::move(listing_);
    }

  private:
    /// Arguments have the first right to C's names, then loops, then temporaries.
    void choose_names() {
        const auto note_names = [&](const Expr& expr) {
            visit(expr, [&](const Expr& node) {
                used_.insert(node->name);
                if (node->op == Op::Element) add_once(cells_, node->name);
                if (node->op == Op::List)
                    for (const auto& iname : node->args) add_once(inames_, iname->name);
            });
        };
        for_each_statement(program_.body, [&](const Statement& statement) {
            if (statement.kind == Statement::Kind::Loop && !is_endless(statement)) add_once(inames_, statement.iname);
            for (const Expr& expr : {statement.target, statement.value})
                if (expr) note_names(expr);
        });
        for (const auto& iname : inames_) note_names(program_.loops.at(iname).domain);
        for (const auto& [name, variable] : program_.variables)
            if (variable.is_in_signature || used_.contains(name)) note_sizes_of(variable);
        for (const auto& assumption : program_.assumptions) needed_.merge(to_name_set(assumption.names()));
        for (const auto& iname : inames_)
            if (Expr& counter = program_.loops.at(iname).counter;
                counter && any_of(variables_in(counter), [&](const auto& name) {
                    return contains(program_.sizes, name) && !used_.contains(name);
                }))
                needed_.merge(variables_in(counter));
        for (std::size_t count = 0; count != needed_.size() + used_.size();) {
            count = needed_.size() + used_.size();
            for (const auto& [name, variable] : program_.variables) {
                if (!needed_.contains(name) && !(variable.formula && used_.contains(name))) continue;
                note_sizes_of(variable);
                if (variable.formula) note_names(variable.formula);
                if (variable.formula) needed_.merge(variables_in(variable.formula));
            }
        }
        std::erase_if(program_.sizes,
                      [&](const std::string& name) { return !used_.contains(name) && !needed_.contains(name); });
        std::erase_if(program_.arguments, [&](const std::string& name) {
            return !program_.variables.at(name).is_in_signature && !used_.contains(name) && !needed_.contains(name);
        });
        NameSet taken = to_name_set(program_.arguments);
        for (const auto& list : {inames_, program_.sizes, cells_})
            for (const auto& name : list) {
                const auto found = program_.variables.find(name);
                const bool has_label = found != program_.variables.end() && !found->second.label.empty();
                if (!contains(program_.arguments, name))
                    names_[name] = claim_name(has_label ? found->second.label : name, taken);
            }
        taken_ = std::move(taken);
    }

    void note_sizes_of(const Variable& array) {
        for (const auto& list : {array.shape, array.strides, {array.start}})
            for (const auto& size : list)
                if (size) needed_.merge(variables_in(size));
    }

    bool is_endless(const Statement& loop) const { return program_.loops.at(loop.iname).is_endless; }

    /// What OpenMP promises of the subscripts that the check cannot follow.
    std::string promises() const {
        std::set<std::pair<std::string, std::string>> written;
        std::set<std::pair<std::string, std::string>> unclear;
        for (const Access& access : all_accesses(program_))
            for (const auto& iname : access.inames) {
                if (!program_.loops.at(iname).is_promised || !contains(program_.arguments, access.cell->name)) continue;
                if (access.is_write) written.emplace(iname, access.cell->name);
                if (!all_of(access.cell->args, ir::is_affine)) unclear.emplace(iname, access.cell->name);
            }
        std::string lines;
        for (const auto& pair : written)
            if (unclear.contains(pair))
                lines += cat("    assume_distinct(\"{}\", \"{}\")\n", pair.second, name_of(pair.first));
        return lines;
    }

    std::string name_of(const std::string& name) const { return names_.contains(name) ? names_.at(name) : name; }

    static Expr f32_literal(double real) {
        if (!std::isfinite(real)) return cast(ir::make({.op = Op::Float, .real = real}), Type::F32);
        std::string digits = cat("{}", static_cast<float>(std::fabs(real)));
        if (digits.find_first_of(".e") == std::string::npos) digits += ".0";
        const Expr size = ir::variable(digits + "f");
        return std::signbit(real) ? make(Op::Negate, {size}) : size;
    }

    /// What `to_string` would spell in another way becomes a Variable with the text for its name.
    std::string text(const Expr& expr, bool is_constraint = false) const {
        return to_string(rewrite(expr, [&](const Expr& node) {
            if (node->op == Op::Variable) return ir::variable(name_of(node->name));
            if (node->op == Op::Element) return ir::element(name_of(node->name), node->args);
            if (node->op == Op::Float && node->type == Type::F32) return f32_literal(node->real);
            if (node->op == Op::Float && std::isnan(node->real)) return ir::variable("nan");
            if (node->op == Op::List)
                return node->args.size() == 1 ? node->args[0] : ir::variable(cat("({})", to_string(node->args)));
            if (is_constraint && (node->op == Op::Minimum || node->op == Op::Maximum))
                return ir::make({.op = Op::Call, .name = node->op == Op::Minimum ? "min" : "max", .args = node->args});
            if (is_constraint && node->op == Op::Boolean) return ir::variable(node->integer != 0 ? "true" : "false");
            return node;
        }));
    }

    /// A lower and an upper bound of the iname are chained.
    std::string domain_text(const std::string& iname) const {
        Expr domain = program_.loops.at(iname).domain;
        if (has_node(domain, Op::Select)) domain = ir::to_expr(program_.points_of(iname).simplified());
        std::vector<Expr> parts;
        for (; domain->op == Op::And; domain = domain->args[0]) parts.insert(parts.begin(), domain->args[1]);
        parts.insert(parts.begin(), domain);
        const Expr self = ir::variable(iname);
        for (auto& part : parts) {
            if (part->op == Op::GreaterEqual) part = make(Op::LessEqual, {part->args[1], part->args[0]});
            const auto affine = is_comparison(part->op) ? ir::to_affine(part->args[0]) : std::nullopt;
            if (affine && affine->coefficient(iname) == 1 && affine->floors.empty())
                part = make(part->op, {self, ir::simplify(part->args[1] - (part->args[0] - self))});
        }
        const auto has_on = [&](const Expr& part, std::size_t side) {
            return (part->op == Op::Less || part->op == Op::LessEqual) && same(part->args[side], self);
        };
        std::stable_partition(parts.begin(), parts.end(), [&](const Expr& part) { return has_on(part, 1); });
        std::string result;
        for (std::size_t i = 0; i < parts.size(); ++i) {
            const std::string part = text(parts[i], true);
            if (i > 0 && has_on(parts[i - 1], 1) && has_on(parts[i], 0)) {
                result += part.substr(name_of(iname).size());
            } else {
                result +=
                    (i > 0 ? " and " : "") + (parts[i]->op == Op::Or && parts.size() > 1 ? cat("({})", part) : part);
            }
        }
        return result;
    }

    std::string declaration(std::string_view keyword, const std::string& name) const {
        const Variable& variable = program_.variables.at(name);
        const auto list = [&](const std::vector<Expr>& sizes) {
            return join(sizes, ", ", [&](const Expr& size) { return text(size); });
        };
        std::string result = cat("{} {} : {}", keyword, name_of(name), type_name(variable.type));
        if (!variable.shape.empty())
            result += cat("[{}{}]", variable.takes_any_axes ? "..." : "", list(variable.shape));
        if (variable.is_strided) result += " strided";
        if (variable.is_in_buffer) result += " in_buffer";
        if (!variable.strides.empty()) result += cat(" strides({})", list(variable.strides));
        if (variable.start) result += cat(" offset({})", text(variable.start));
        if (!variable.may_alias.empty()) result += " may_alias " + join(variable.may_alias);
        return variable.formula ? cat("{} = {}", result, text(variable.formula)) : result;
    }

    void table(const std::string& name) {
        const Variable& variable = program_.variables.at(name);
        line(1, declaration("const", name) + " = [", variable.where);
        std::string row;
        for (const auto& item : variable.table) {
            const bool is_finite = item->op != Op::Float || std::isfinite(item->real);
            const std::string next = text(is_finite ? item : with_type(item, Type::F64)) + ",";
            if (row.size() + next.size() + 2 * indent_width >= line_width)
                line(2, std::exchange(row, ""), variable.where);
            row += row.empty() ? next : " " + next;
        }
        row.back() = ']';
        line(2, row, variable.where);
    }

    void declarations() {
        for (const auto& iname : inames_) {
            const Expr& counter = program_.loops.at(iname).counter;
            line(1, cat("domain {{ [{}] : {} }}", name_of(iname), domain_text(iname)), program_.where,
                 counter ? cat("C's {} is {}", base_name(iname), text(counter)) : "");
        }
        const auto& assumptions = program_.assumptions;
        for (auto sizes = assumptions.begin(); sizes != assumptions.end(); ++sizes)
            if (std::none_of(sizes + 1, assumptions.end(), [&](const Set& later) { return later.implies(*sizes); }))
                line(1, "assume " + text(rewrite(as_alternatives(*sizes), with_inclusive_limit), true), program_.where);
        for (const auto& name : program_.arguments)
            line(1, declaration("arg", name), program_.variables.at(name).where);
        for (const auto& name : program_.sizes) line(1, declaration("size", name), program_.where);
        for (const auto& name : cells_) {
            const Variable& variable = program_.variables.at(name);
            if (variable.role == Role::Table) table(name);
            if (variable.role == Role::Temporary && !variable.shape.empty())
                line(1, declaration("temp", name), variable.where);
        }
        if (used_.contains("c_div") || used_.contains("c_mod"))
            line(1, "c_div(a, b) := a // b + (a % b != 0 and (a < 0) != (b < 0))", program_.where,
                 "C rounds toward zero");
        if (used_.contains("c_mod")) line(1, "c_mod(a, b) := a - b * c_div(a, b)", program_.where);
    }

    void assignment(const Statement& statement, std::size_t depth) {
        const Variable& variable = program_.variables.at(statement.target->name);
        const bool declares = variable.role == Role::Temporary && variable.shape.empty() &&
                              declared_.insert(statement.target->name).second;
        // Of the two results of `argmax`, only the index is used.
        const bool finds_index = statement.value->op == Op::Reduce && statement.value->args.size() > 2;
        line(depth,
             cat("{}{}{} = {}{}", finds_index ? cat("<> {}, ", claim_name("extreme", taken_)) : "",
                 declares ? cat("<{}> ", type_name(variable.type)) : "", text(statement.target), text(statement.value),
                 options_.contains(&statement) ? cat(" {{{}}}", options_.at(&statement)) : ""),
             statement.where);
    }

    static bool is_only(const Body& statements, Statement::Kind kind) {
        return statements.size() == 1 && statements.front().kind == kind;
    }

    void body(const Body& statements, std::size_t depth) {
        for (const auto& statement : statements) {
            const Statement* inner = &statement;
            if (statement.kind == Statement::Kind::Assign) {
                assignment(statement, depth);
                continue;
            }
            if (statement.kind == Statement::Kind::Loop && is_endless(statement)) {
                line(depth, "while " + text(statement.value), statement.where);
            } else if (statement.kind == Statement::Kind::Loop) {
                std::vector inames = {name_of(inner->iname)};
                while (!inner->value && is_only(inner->body, Statement::Kind::Loop) && !inner->body.front().value)
                    inames.push_back(name_of((inner = &inner->body.front())->iname));
                line(depth, "for " + join(inames) + (inner->value ? " while " + text(inner->value) : ""),
                     statement.where);
            } else {
                line(depth, "if " + text(inner->value), inner->where);
                for (; is_only(inner->otherwise, Statement::Kind::If);
                     line(depth, "elif " + text(inner->value), inner->where)) {
                    body(inner->body, depth + 1);
                    inner = &inner->otherwise.front();
                }
            }
            body(inner->body, depth + 1);
            if (!inner->otherwise.empty()) line(depth, "else", inner->where);
            body(inner->otherwise, depth + 1);
            line(depth, "end", statement.where);
        }
    }

    void line(std::size_t depth, const std::string& content, const Location& origin, const std::string& comment = "") {
        const std::string margin(depth * indent_width, ' ');
        std::string rest = margin + content;
        // The margin must end before the first break can, or a line would never get shorter.
        while (rest.size() > line_width && margin.size() + indent_width < line_width / 2) {
            const std::size_t seam = find_break(rest);
            if (seam == std::string::npos) break;
            listing_.text += rest.substr(0, seam) + " \\\n";
            listing_.origins.push_back(origin);
            rest.replace(0, seam + 1, margin + std::string(indent_width, ' '));
        }
        listing_.text += rest + (comment.empty() ? "" : "  # " + comment) + "\n";
        listing_.origins.push_back(origin);
    }

    Program& program_;
    std::map<const Statement*, std::string> options_;
    std::vector<std::string> inames_;
    std::vector<std::string> cells_;
    NameSet used_;
    NameSet needed_;
    NameSet declared_;
    NameSet taken_;
    std::map<std::string, std::string> names_;
    Listing listing_;
};

}  // namespace

Listing print_kernel(Program program) {
    return Printer(program).run();
}

}  // namespace polyc::import
