#include "parse/text/generators.h"

#include <numeric>

#include "parse/text/lexer.h"
#include "support/limits.h"

namespace polyc::parse {
namespace {

/// Of "a, b" or of ["a", "b"].
std::vector<std::string> words_in(const Expr& value) {
    if (value->op == Op::String) return split(value->name, ',');
    if (value->op != Op::List || !all_of(value->args, [](const Expr& item) { return item->op == Op::String; }))
        refuse(value->where, "expected a string or a list of strings");
    return mapped(value->args, &ir::Node::name);
}

/// A domain of its own, so that an empty one takes no point from the others.
Expr add_loop(KernelSyntax& kernel, const std::string& iname, const std::string& length, const Location& where) {
    Expr index = ir::variable(iname, where);
    add_domain(kernel, {{{iname, where}}, is_within(index, ir::variable(length, where)), where});
    return index;
}

/// As in NumPy, the result has by default the letters that occur once, in alphabetical order.
std::string result_letters(const std::string& inputs) {
    std::string letters;
    for (const char letter : inputs)
        if (letter != ',' && std::count(inputs.begin(), inputs.end(), letter) == 1) letters += letter;
    std::sort(letters.begin(), letters.end());
    return letters;
}

void add_einsum(KernelSyntax& kernel, std::string spec, const std::vector<std::string>& arrays, Statement statement) {
    const Location where = statement.where;
    std::erase(spec, ' ');
    const std::size_t arrow = spec.find("->");
    const std::string inputs = spec.substr(0, arrow);
    const std::string output = arrow == std::string::npos ? result_letters(inputs) : spec.substr(arrow + 2);
    const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
    if (!all_of(inputs, [&](char c) { return c == ',' || is_letter(c); }) || !all_of(output, is_letter))
        refuse(where, cat("'{}' is not of the form 'ik,kj->ij', with a letter for each axis", spec));
    const auto count = static_cast<std::size_t>(std::count(inputs.begin(), inputs.end(), ',') + 1);
    if (count != arrays.size())
        refuse(where, cat("'{}' has {} operands, but there are {} names", spec, count, arrays.size()));
    for (const char letter : output)
        if (!contains(inputs, letter) || std::count(output.begin(), output.end(), letter) > 1)
            refuse(where, cat("the result of '{}' has '{}' twice, or no operand has it", spec, letter));
    if (contains(arrays, "out")) refuse(where, "'out' is the name of the result");

    std::map<char, Expr> indices;
    std::vector<Expr> summed;
    for (const char letter : output + inputs) {
        if (letter == ',' || indices.contains(letter)) continue;
        indices[letter] = add_loop(kernel, cat("{}", letter), cat("N{}", letter), where);
        if (!contains(output, letter)) summed.push_back(indices.at(letter));
    }
    const auto cell = [&](const std::string& array, const std::string& letters) {
        if (letters.size() > limits::list_length) refuse(where, cat("'{}' has too many axes", array));
        return ir::element(checked_name(array), mapped(letters, [&](char letter) { return indices.at(letter); }),
                           where);
    };
    std::vector<Expr> factors;
    for (std::size_t begin = 0; factors.size() < count; begin = inputs.find(',', begin) + 1)
        factors.push_back(cell(arrays[factors.size()], inputs.substr(begin, inputs.find(',', begin) - begin)));
    statement.targets = {{cell("out", output)}};
    statement.value = ir::make({.op = Op::Call,
                                .name = "sum",
                                .args = {make(Op::List, summed, where), ir::fold(Op::Multiply, factors)},
                                .where = where});
    add_statement(kernel, std::move(statement));
}

void add_copy(KernelSyntax& kernel, const std::vector<std::string>& new_tags, const std::vector<std::string>& old_tags,
              Statement statement) {
    const Location where = statement.where;
    ir::check_loop_count(new_tags.size(), where);
    const int rank = static_cast<int>(new_tags.size());
    if (!old_tags.empty() && old_tags.size() != new_tags.size())
        refuse(where, cat("the new layout has {} axes, but the old one has {}", rank, old_tags.size()));
    std::vector<int> levels;
    std::vector<Expr> shape;
    for (int axis = 0; axis < rank; ++axis) {
        if (!old_tags.empty()) level_of(old_tags[axis], axis, rank);
        levels.push_back(level_of(new_tags[axis], axis, rank));
        shape.push_back(ir::variable(cat("n{}", axis), where));
    }
    // The loops nest so that the output is written in the order of its cells.
    std::vector<int> axes(rank);
    std::iota(axes.begin(), axes.end(), 0);
    std::stable_sort(axes.begin(), axes.end(), [&](int a, int b) { return levels[a] > levels[b]; });
    std::vector<Expr> indices(rank);
    for (const int axis : axes) indices[axis] = add_loop(kernel, cat("i{}", axis), shape[axis]->name, where);
    for (const char* name : {"input", "output"})
        kernel.declarations.push_back({.name = {name, where}, .shape = shape, .is_strided = true});
    statement.targets = {{ir::element("output", indices, where)}};
    statement.value = ir::element("input", indices, where);
    add_statement(kernel, std::move(statement));
}

}  // namespace

void add_generated(KernelSyntax& kernel, const Expr& call, const Statement& surroundings) {
    Statement statement = surroundings;
    statement.where = call->where;
    const std::vector<Expr>& args = call->args;
    located_at(call->where, [&] {
        if (call->name == "make_einsum") {
            if (args.size() != 2 || args[0]->op != Op::String)
                refuse({}, R"x(this takes a formula and names, as in make_einsum("ij,j->i", ["a", "x"]))x");
            return add_einsum(kernel, args[0]->name, words_in(args[1]), statement);
        }
        if (args.empty() || args.size() > 2)
            refuse({}, R"x(this takes the new layout and maybe the old one, as in make_copy_kernel("f,f", "c,c"))x");
        return add_copy(kernel, words_in(args[0]), words_in(args.back()), statement);
    });
}

int level_of(const std::string& tag, int axis, int rank) {
    const std::string_view text = tag;
    if (tag == "c" || tag == "C" || tag == "stride:auto") return rank - 1 - axis;
    if (tag == "f" || tag == "F") return axis;
    if (tag == "vec") return -1;
    if (tag == "sep") return rank;
    for (int level = 0; level < rank; ++level)
        if (text == cat("N{}", level) || text.starts_with(cat("N{}:", level))) return level;
    Refusal({}, cat("there is no axis tag '{}'", tag))
        .help(cat("the tags are c, f, N0 to N{}, vec, sep and stride:auto", rank - 1))
        .raise();
}

}  // namespace polyc::parse
