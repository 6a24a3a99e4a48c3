#include "parse/text/expression_parser.h"
#include "parse/text/generators.h"
#include "parse/text/option_parser.h"
#include "support/limits.h"
#include "support/scalar_types.h"

namespace polyc::parse {
namespace {

using Kind = Token::Kind;

void require_at_most(std::size_t count, std::size_t limit, const Location& where, std::string_view things) {
    if (count > limit) refuse(where, cat("this is over the limit of {} {}", limit, things));
}

Name take_name(TokenStream& tokens, std::string_view what) {
    const Token& token = tokens.expect_name(what);
    return {std::string(token.text), token.where};
}

std::vector<Name> take_names(TokenStream& tokens, std::string_view what) {
    std::vector<Name> names = {take_name(tokens, what)};
    while (tokens.take_if(",")) names.push_back(take_name(tokens, what));
    require_at_most(names.size(), limits::list_length, names.back().where, "names in one list");
    return names;
}

std::vector<Name> take_bracketed_names(TokenStream& tokens, std::string_view what) {
    tokens.expect("[");
    std::vector<Name> names = tokens.peek().is("]") ? std::vector<Name>() : take_names(tokens, what);
    tokens.expect("]");
    return names;
}

DomainSyntax parse_domain(TokenStream& tokens) {
    const Token& first = tokens.peek();
    if (first.is("[")) {
        take_bracketed_names(tokens, "a parameter");
        tokens.expect("->");
    }
    tokens.expect("{");
    DomainSyntax domain;
    do {
        // isl lets a tuple have a name, which means nothing here.
        if (tokens.peek().kind == Kind::Name && tokens.peek(1).is("[")) tokens.take();
        const Token& tuple = tokens.peek();
        const auto inames = tuple.is(":") ? std::vector<Name>() : take_bracketed_names(tokens, "an iname");
        const auto is_same = [](const Name& a, const Name& b) { return a.text == b.text; };
        if (domain.constraints &&
            !std::equal(inames.begin(), inames.end(), domain.inames.begin(), domain.inames.end(), is_same))
            refuse(tokens.since(tuple), "the parts of one domain must list the same inames");
        domain.inames = inames;
        const Expr part = tokens.take_if(":") && !tokens.peek().is("}") ? parse_constraints(tokens) : ir::boolean(true);
        domain.constraints = domain.constraints ? make(Op::Or, {domain.constraints, part}, part->where) : part;
    } while (tokens.take_if(";") && !tokens.peek().is("}"));
    tokens.expect("}");
    domain.where = tokens.since(first);
    return domain;
}

AssumptionSyntax parse_assumption(TokenStream& tokens) {
    const Token& first = tokens.peek();
    const Expr constraints = parse_assumed(tokens);
    return {constraints, tokens.since(first)};
}

/// Puts `inside` into the first arm of a new branching, and returns that one's index.
int open_branching(KernelSyntax& kernel, Statement& inside, const Location& where) {
    const int index = static_cast<int>(kernel.branchings.size());
    kernel.branchings.push_back({.arms = inside.arms, .loops = inside.loops});
    inside.arms.emplace_back(index, 0);
    require_at_most(inside.arms.size(), limits::nesting, where, "nested conditions");
    require_at_most(kernel.branchings.size(), limits::instructions, where, "conditions");
    return index;
}

RuleSyntax parse_rule_head(TokenStream& tokens) {
    RuleSyntax rule{take_name(tokens, "a rule's name")};
    if (tokens.take_if("(") && !tokens.take_if(")")) {
        for (const auto& parameter : take_names(tokens, "a parameter")) {
            if (contains(rule.parameters, parameter.text))
                refuse(parameter.where, cat("'{}' is listed twice", parameter.text));
            rule.parameters.push_back(parameter.text);
        }
        tokens.expect(")");
    }
    tokens.expect(":=");
    return rule;
}

RuleSyntax parse_rule(TokenStream& tokens) {
    RuleSyntax rule = parse_rule_head(tokens);
    rule.body = parse_expression(tokens);
    return rule;
}

class KernelParser {
  public:
    KernelParser(TokenStream& tokens, KernelSyntax& kernel)
        : tokens_(tokens), kernel_(kernel), first_token_(&tokens.peek()) {}

    /// Up to an `end`, `elif` or `else` that is not its own, or the end of the text.
    void parse_lines(const Statement& surroundings) {
        if (++depth_ > limits::nesting)
            refuse(tokens_.peek().where, cat("blocks nest more than {} deep", limits::nesting));
        while (tokens_.peek().kind != Kind::End && !at_alone("end") && !at_else() && !at_keyword("elif") &&
               !at_next_section()) {
            parse_line(surroundings);
            tokens_.expect_line_end();
        }
        --depth_;
    }

    void expect_end(const Token& opener) {
        if (at_else() || at_keyword("elif"))
            refuse(tokens_.peek().where, cat("this '{}' has no 'if'", tokens_.peek().text));
        if (!tokens_.take_if("end")) refuse(opener.where, cat("this '{}' has no 'end'", opener.text));
    }

  private:
    bool at_alone(std::string_view word) const { return tokens_.peek().is(word) && tokens_.peek(1).ends_line(); }
    bool at_else() const {
        return at_alone("else") || (tokens_.peek().is("else") && (tokens_.peek(1).is(":") || tokens_.peek(1).is("if")));
    }
    bool at_before_name(std::string_view word) const {
        return tokens_.peek().is(word) && tokens_.peek(1).kind == Kind::Name;
    }
    bool at_call(std::string_view word) const {
        return tokens_.peek().is(word) && tokens_.peek(1).is("(") && !tokens_.line_has(":=");
    }
    bool at_next_section() const { return at_before_name("kernel") || at_before_name("schedule"); }

    /// No word is reserved: it is a keyword only where it cannot be the start of an assignment.
    bool at_keyword(std::string_view word) const {
        const Token& next = tokens_.peek(1);
        return tokens_.peek().is(word) && !next.is("=") && !next.is("[") && !next.is(",") && !tokens_.line_has(":=");
    }

    void parse_line(const Statement& surroundings) {
        using Role = ir::Variable::Role;
        if (tokens_.peek().is("domain") && (tokens_.peek(1).is("{") || tokens_.line_has("->"))) {
            tokens_.take();
            add_domain(kernel_, parse_domain(tokens_));
        } else if (at_keyword("assume")) {
            tokens_.take();
            kernel_.assumptions.push_back(parse_assumption(tokens_));
        } else if (at_before_name("arg") || at_before_name("temp") || at_before_name("const")) {
            const Token& keyword = tokens_.take();
            parse_declaration(keyword.is("arg") ? Role::Argument : keyword.is("temp") ? Role::Temporary : Role::Table);
        } else if (at_before_name("size")) {
            parse_size();
        } else if (at_before_name("type")) {
            parse_type_constraint();
        } else if (at_before_name("reduction")) {
            parse_reduction();
        } else if (at_before_name("function")) {
            parse_function();
        } else if (tokens_.peek().is("preamble") && tokens_.peek(1).kind == Kind::String) {
            tokens_.take();
            add_once(kernel_.preambles, string_in(tokens_.take()));
        } else if (at_call("fuse_kernels")) {
            parse_fusion();
        } else if (at_call("make_einsum") || at_call("make_copy_kernel")) {
            add_generated(kernel_, parse_primary(tokens_), surroundings);
        } else if (at_alone("in_order") || (tokens_.peek().is("in_order") && tokens_.peek(1).is(":"))) {
            parse_sequence(surroundings);
        } else if (at_before_name("for") || (tokens_.peek().is("with") && tokens_.peek(1).is("{"))) {
            parse_block(surroundings);
        } else if (at_keyword("while")) {
            parse_while(surroundings);
        } else if (at_keyword("if")) {
            parse_branching(surroundings);
        } else if (tokens_.line_has(":=")) {
            kernel_.rules.push_back(parse_rule(tokens_));
        } else {
            parse_statement(surroundings);
        }
    }

    void parse_declaration(ir::Variable::Role role) {
        const std::vector<Name> names = take_names(tokens_, "a name");
        Declaration declaration{.role = role};
        tokens_.expect(":");
        declaration.type = take_name(tokens_, "a type");
        if (tokens_.take_if("[")) parse_shape(declaration);
        if (role == ir::Variable::Role::Argument && declaration.shape) {
            while (parse_attribute(declaration)) continue;
        } else if (role == ir::Variable::Role::Temporary && tokens_.peek().kind == Kind::Name) {
            const auto space = ir::parse_address_space(tokens_.peek().text);
            if (!space) tokens_.refuse_next("private, local or global");
            declaration.space = *space;
            tokens_.take();
        }
        if (role == ir::Variable::Role::Table || (role == ir::Variable::Role::Temporary && tokens_.peek().is("="))) {
            tokens_.expect("=");
            declaration.values = parse_expression(tokens_);
        }
        for (const auto& name : names) {
            declaration.name = name;
            kernel_.declarations.push_back(declaration);
        }
    }

    /// One of the words after an array's shape, if there is any.
    bool parse_attribute(Declaration& array) {
        if (tokens_.take_if("strided")) return array.is_strided = true;
        if (tokens_.take_if("in_buffer")) return array.is_in_buffer = true;
        if (tokens_.take_if("may_alias")) {
            append(array.may_alias, take_names(tokens_, "the name of an input"));
        } else if (tokens_.take_if("strides")) {
            array.strides = parse_tuple();
        } else if (tokens_.take_if("offset")) {
            array.start = parse_expression(tokens_);
        } else {
            return false;
        }
        return true;
    }

    void parse_size() {
        tokens_.take();
        Declaration declaration{.name = take_name(tokens_, "a name")};
        tokens_.expect(":");
        declaration.type = take_name(tokens_, "a type");
        tokens_.expect("=");
        declaration.formula = parse_expression(tokens_);
        kernel_.declarations.push_back(std::move(declaration));
    }

    void parse_shape(Declaration& declaration) {
        declaration.has_batch_axes = declaration.role == ir::Variable::Role::Argument && tokens_.take_if("...");
        std::vector<Expr>& shape = declaration.shape.emplace();
        while ((declaration.has_batch_axes && shape.empty()) || !tokens_.take_if("]")) {
            shape.push_back(parse_expression(tokens_));
            if (!tokens_.peek().is("]") && !tokens_.take_if(",")) tokens_.refuse_next("',' or ']'");
        }
    }

    void parse_type_constraint() {
        tokens_.take();
        TypeConstraint constraint{take_name(tokens_, "a type variable")};
        tokens_.expect("in");
        for (const auto& name : take_names(tokens_, "a type")) {
            const auto type = parse_type(name.text);
            if (!type)
                Refusal(name.where, cat("there is no type '{}'", name.text))
                    .suggest(name.text, all_type_names())
                    .raise();
            constraint.allowed.push_back(*type);
        }
        kernel_.type_constraints.push_back(std::move(constraint));
    }

    void parse_body(const Statement& surroundings) {
        tokens_.take_if(":");
        tokens_.expect_line_end();
        parse_lines(surroundings);
    }

    void parse_block(Statement inside) {
        const Token& opener = tokens_.take();
        if (opener.is("with")) {
            inside.options = parse_options(tokens_, inside.options);
            if (inside.options.id.where)
                refuse(inside.options.id.where, "a block's instructions cannot share an id; use id_prefix");
            require_at_most(inside.options.item_count(), limits::list_length, opener.where, "items in 'with' blocks");
        } else {
            for (const auto& iname : take_names(tokens_, "an iname")) {
                if (any_of(inside.loops, [&](const auto& loop) { return loop.first.text == iname.text; }))
                    refuse(iname.where, cat("this is already inside a loop over '{}'", iname.text));
                inside.loops.emplace_back(iname, kernel_.for_blocks);
            }
            require_at_most(inside.loops.size(), limits::loops_around_an_instruction, opener.where, "nested loops");
            ++kernel_.for_blocks;
            if (tokens_.take_if("while")) parse_loop_end(inside, ir::LoopEnd::Bounded, opener.where);
        }
        parse_body(inside);
        expect_end(opener);
    }

    void parse_sequence(Statement inside) {
        const Token& opener = tokens_.take();
        if (inside.sequence == 0) inside.sequence = ++kernel_.sequences;
        parse_body(inside);
        expect_end(opener);
    }

    void parse_loop_end(Statement& inside, ir::LoopEnd kind, const Location& where) {
        Branching& test = kernel_.branchings[open_branching(kernel_, inside, where)];
        test.conditions = {parse_expression(tokens_)};
        test.loop_end = kind;
    }

    /// No instruction names its iname, so a domain with any number of turns has the dependences of all.
    void parse_while(Statement inside) {
        constexpr std::int64_t stand_in_turns = 64;
        const Token& opener = tokens_.take();
        const Name iname{cat("while_{}", kernel_.for_blocks), opener.where};
        add_domain(
            kernel_,
            {{iname}, is_within(ir::variable(iname.text, iname.where), ir::integer(stand_in_turns)), opener.where});
        inside.loops.emplace_back(iname, kernel_.for_blocks++);
        require_at_most(inside.loops.size(), limits::loops_around_an_instruction, opener.where, "nested loops");
        parse_loop_end(inside, ir::LoopEnd::Endless, opener.where);
        parse_body(inside);
        expect_end(opener);
    }

    void parse_branching(Statement inside) {
        const Token& opener = tokens_.take();
        const int index = open_branching(kernel_, inside, opener.where);
        do {
            kernel_.branchings[index].conditions.push_back(parse_expression(tokens_));
            require_at_most(kernel_.branchings[index].conditions.size(), limits::branches, opener.where, "branches");
            parse_body(inside);
            ++inside.arms.back().second;
        } while (at_keyword("elif") && tokens_.take_if("elif"));
        if (at_else() && tokens_.take_if("else")) parse_body(inside);
        expect_end(opener);
    }

    std::vector<Expr> parse_tuple() {
        const Expr value = parse_expression(tokens_);
        return value->op == Op::List ? value->args : std::vector{value};
    }

    void parse_reduction() {
        tokens_.take();
        ReductionSyntax reduction{parse_rule_head(tokens_)};
        const Name& name = reduction.function.name;
        const std::vector<Expr> results = parse_tuple();
        reduction.function.body = make(Op::List, results);
        if (results.empty() || reduction.function.parameters.size() != 2 * results.size())
            refuse(name.where,
                   "a reduction takes two tuples and gives one, as in f(a1, b1, a2, b2) := (a1 + a2, b1 * b2)");
        for (bool is_open = tokens_.take_if("{"); is_open; is_open = !tokens_.take_if("}")) {
            if (tokens_.take_if("identity")) {
                tokens_.expect("=");
                reduction.identity = parse_tuple();
            } else if (tokens_.take_if("commutative")) {
                reduction.is_commutative = true;
            } else {
                tokens_.refuse_next("identity or commutative");
            }
            if (!tokens_.peek().is("}")) tokens_.expect(",");
        }
        if (reduction.identity.size() != results.size())
            Refusal(name.where, cat("'{}' needs an identity with one value for each of its results", name.text))
                .help("it is the result over nothing, as in {identity=(0, 1)}")
                .raise();
        kernel_.reductions.push_back(std::move(reduction));
    }

    Type parse_computed_type() {
        const Name name = take_name(tokens_, "a type");
        const auto type = parse_type(name.text);
        if (!type || is_narrow_float(*type) || is_complex(*type))
            refuse(name.where, "a function takes and gives f32, f64, bool or an integer type, such as i32");
        return *type;
    }

    void parse_function() {
        tokens_.take();
        FunctionSyntax function{take_name(tokens_, "a function's name")};
        tokens_.expect("(");
        while (!tokens_.take_if(")")) {
            function.parameters.push_back(parse_computed_type());
            if (!tokens_.peek().is(")")) tokens_.expect(",");
        }
        tokens_.expect(":");
        function.result = parse_computed_type();
        kernel_.functions.push_back(std::move(function));
    }

    void parse_fusion() {
        const bool is_first = &tokens_.peek() == first_token_;
        kernel_.fusion = parse_primary(tokens_);
        if (!is_first || (!tokens_.peek(1).is("end") && tokens_.peek(1).kind != Kind::End))
            refuse(kernel_.fusion->where, "a kernel that fuses others has no other line");
    }

    Target parse_target() {
        Target target;
        if (tokens_.peek().is("[")) {
            target.swept = parse_primary(tokens_);
            tokens_.expect(":");
        }
        if (tokens_.take_if("<")) {
            target.is_declaration = true;
            if (!tokens_.peek().is(">")) target.type = take_name(tokens_, "a type or '>'");
            tokens_.expect(">");
        }
        if (tokens_.peek().kind != Kind::Name) tokens_.refuse_next("an instruction or a declaration");
        target.cell = parse_primary(tokens_);
        if (target.cell->op != Op::Variable && target.cell->op != Op::Element)
            Refusal(target.cell->where, "only a variable or a cell of an array can be assigned")
                .help("a rule is defined with ':=', and transforms belong in a schedule")
                .raise();
        return target;
    }

    void parse_statement(Statement statement) {
        using InstructionKind = ir::Instruction::Kind;
        const Token& first = tokens_.peek();
        if (tokens_.take_if("...")) {
            const Token& word = tokens_.peek();
            if (!word.is("nop") && !word.is("lbarrier") && !word.is("gbarrier"))
                tokens_.refuse_next("nop, lbarrier or gbarrier");
            statement.kind = word.is("nop")        ? InstructionKind::Nop
                             : word.is("lbarrier") ? InstructionKind::LocalBarrier
                                                   : InstructionKind::GlobalBarrier;
            tokens_.take();
        } else {
            do {
                statement.targets.push_back(parse_target());
            } while (tokens_.take_if(","));
            if (tokens_.peek().kind == Kind::Symbol && !tokens_.peek().is("=") && tokens_.peek(1).is("="))
                refuse(tokens_.peek().where, cat("there is no '{0}='; write 'a = a {0} b'", tokens_.peek().text));
            if (!tokens_.peek().is("=") && tokens_.previous().where.begin == first.where.begin)
                Refusal(first.where, cat("'{}' starts neither an assignment nor a declaration", first.text))
                    .suggest(first.text, {"domain", "assume", "arg", "temp", "const", "type", "for", "with", "in_order",
                                          "elif", "else", "end"})
                    .raise();
            tokens_.expect("=");
            statement.value = parse_expression(tokens_);
        }
        statement.where = tokens_.since(first);
        if (tokens_.peek().is("{")) statement.options = parse_options(tokens_, statement.options);
        add_statement(kernel_, std::move(statement));
    }

    TokenStream& tokens_;
    KernelSyntax& kernel_;
    const Token* first_token_;
    int depth_ = 0;
};

ScheduleLine parse_schedule_line(TokenStream& tokens) {
    const Token& first = tokens.peek();
    ScheduleLine line;
    if (tokens.take_if("let")) {
        line.kind = ScheduleLine::Kind::Let;
        line.name = take_name(tokens, "a name").text;
        tokens.expect("=");
    } else if (tokens.take_if("when")) {
        line.kind = ScheduleLine::Kind::When;
    } else if (first.kind == Kind::Name && tokens.peek(1).is("=")) {
        Refusal(first.where, "a schedule's line is a call, with no assignment")
            .help("leave the kernel out, as in split_iname(\"i\", 16); 'let' names a value")
            .raise();
    } else if (first.kind != Kind::Name || !tokens.peek(1).is("(")) {
        tokens.refuse_next("a call of a transform, 'let', 'when', 'tune' or 'end'");
    }
    line.value = line.kind == ScheduleLine::Kind::Call ? parse_primary(tokens) : parse_expression(tokens);
    line.where = tokens.since(first);
    tokens.expect_line_end();
    return line;
}

/// `NAME = [a, b, c]`
ScheduleLine parse_knob(TokenStream& tokens) {
    const Name name = take_name(tokens, "the name of a knob");
    tokens.expect("=");
    const Token& opener = tokens.peek();
    const ir::Expr values = parse_expression(tokens);
    if (values->op != ir::Op::List || values->args.empty())
        Refusal(tokens.since(opener), "a knob needs a list of at least one value")
            .help(cat("the first is the default, as in tune {} = [128, 64, 256]", name.text))
            .raise();
    require_at_most(values->args.size(), limits::list_length, name.where, "values of a knob");
    return {ScheduleLine::Kind::Tune, name.text, values, name.where.through(tokens.previous().where)};
}

/// One for each kernel that it names.
std::vector<ScheduleSyntax> parse_schedules(TokenStream& tokens) {
    const Token& opener = tokens.take();
    ScheduleSyntax schedule{take_name(tokens, "the schedule's name")};
    tokens.expect("for");
    std::vector<Name> kernels;
    do {
        kernels.push_back(take_name(tokens, "the name of a kernel"));
    } while (tokens.take_if(","));
    tokens.expect_line_end();
    while (!tokens.take_if("end")) {
        if (tokens.peek().kind == Kind::End || tokens.peek().is("schedule") || tokens.peek().is("kernel"))
            refuse(opener.where, "this 'schedule' has no 'end'");
        if (!tokens.take_if("tune")) {
            schedule.lines.push_back(parse_schedule_line(tokens));
            continue;
        }
        do {
            schedule.lines.push_back(parse_knob(tokens));
        } while (tokens.take_if(","));
        tokens.expect_line_end();
    }
    return mapped(kernels, [&](const Name& kernel) { return ScheduleSyntax{schedule.name, kernel, schedule.lines}; });
}

}  // namespace

FileSyntax parse_sections(const std::shared_ptr<const Source>& source) {
    TokenStream tokens(source);
    FileSyntax file;
    while (tokens.peek().kind != Kind::End) {
        if (tokens.line_has(":=")) {
            file.rules.push_back(parse_rule(tokens));
        } else if (tokens.take_if("import")) {
            if (tokens.peek().kind != Kind::String) tokens.refuse_next("the name of a .knl file in quotes");
            const Token& path = tokens.take();
            file.imports.push_back({string_in(path), path.where});
        } else if (tokens.peek().is("schedule")) {
            append(file.schedules, parse_schedules(tokens));
        } else if (tokens.peek().is("kernel")) {
            const Token& opener = tokens.take();
            KernelSyntax& kernel = file.kernels.emplace_back(KernelSyntax{take_name(tokens, "the kernel's name")});
            tokens.expect_line_end();
            KernelParser parser(tokens, kernel);
            parser.parse_lines({});
            parser.expect_end(opener);
        } else {
            tokens.refuse_next("'kernel' or 'schedule', an 'import' or a rule");
        }
        tokens.expect_line_end();
    }
    return file;
}

ScheduleSyntax parse_lone_schedule(const std::shared_ptr<const Source>& source) {
    TokenStream tokens(source);
    return parse_schedules(tokens)[0];
}

void parse_domains(KernelSyntax& kernel, const std::string& text) {
    for (TokenStream tokens(make_source("<domains>", text)); tokens.peek().kind != Kind::End;) {
        add_domain(kernel, parse_domain(tokens));
        if (!tokens.take_if(",") && tokens.peek().ends_line()) tokens.take();
    }
}

void parse_assumptions(KernelSyntax& kernel, const std::string& text) {
    for (TokenStream tokens(make_source("<assumptions>", text)); tokens.peek().kind != Kind::End;) {
        kernel.assumptions.push_back(parse_assumption(tokens));
        tokens.expect_line_end();
    }
}

void parse_kernel_lines(KernelSyntax& kernel, const std::string& text) {
    TokenStream tokens(make_source("<instructions>", text));
    KernelParser(tokens, kernel).parse_lines({});
    if (tokens.peek().kind != Kind::End) tokens.refuse_next("an instruction");
}

void add_domain(KernelSyntax& kernel, DomainSyntax domain) {
    require_at_most(kernel.domains.size() + 1, limits::domains, domain.where, "domains");
    kernel.domains.push_back(std::move(domain));
}

void add_statement(KernelSyntax& kernel, Statement statement) {
    require_at_most(kernel.statements.size() + 1, limits::instructions, statement.where, "instructions");
    for (const auto& condition : statement.options.conditions) {
        const int index = open_branching(kernel, statement, condition->where);
        kernel.branchings[index].conditions = {condition};
    }
    kernel.statements.push_back(std::move(statement));
}

}  // namespace polyc::parse
