#include "parse/text/kernel_parser.h"

#include "parse/text/declaration_parser.h"
#include "parse/text/expression_parser.h"
#include "parse/text/generators.h"
#include "parse/text/list_parser.h"
#include "parse/text/option_parser.h"
#include "support/limits.h"

namespace polyc::parse {
namespace {

/// Puts `inside` into the first arm of a new branching, and returns that one's index.
int open_branching(KernelSyntax& kernel, Statement& inside, const Location& where) {
    const int index = static_cast<int>(kernel.branchings.size());
    kernel.branchings.push_back({.arms = inside.arms, .loops = inside.loops});
    inside.arms.emplace_back(index, 0);
    require_at_most(inside.arms.size(), limits::nesting, where, "nested conditions");
    require_at_most(kernel.branchings.size(), limits::instructions, where, "conditions");
    return index;
}

class KernelParser {
  public:
    KernelParser(TokenStream& tokens, KernelSyntax& kernel)
        : tokens_(tokens), kernel_(kernel), first_token_(&tokens.peek()) {}

    /// Up to an `end`, `elif` or `else` that is not its own, or the end of the text.
    void parse_lines(const Statement& surroundings) {
        if (++depth_ > limits::nesting)
            refuse(tokens_.peek().where, cat("blocks nest more than {} deep", limits::nesting));
        while (tokens_.peek().kind != Token::Kind::End && !at_alone("end") && !at_else() && !at_keyword("elif") &&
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
        return tokens_.peek().is(word) && tokens_.peek(1).kind == Token::Kind::Name;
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
            const Role role = keyword.is("arg") ? Role::Argument : keyword.is("temp") ? Role::Temporary : Role::Table;
            append(kernel_.declarations, parse_variables(tokens_, role));
        } else if (at_before_name("size")) {
            tokens_.take();
            kernel_.declarations.push_back(parse_size(tokens_));
        } else if (at_before_name("type")) {
            tokens_.take();
            kernel_.type_constraints.push_back(parse_type_constraint(tokens_));
        } else if (at_before_name("reduction")) {
            tokens_.take();
            kernel_.reductions.push_back(parse_reduction(tokens_));
        } else if (at_before_name("function")) {
            tokens_.take();
            kernel_.functions.push_back(parse_function(tokens_));
        } else if (tokens_.peek().is("preamble") && tokens_.peek(1).kind == Token::Kind::String) {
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

    void parse_fusion() {
        const bool is_first = &tokens_.peek() == first_token_;
        kernel_.fusion = parse_primary(tokens_);
        if (!is_first || (!tokens_.peek(1).is("end") && tokens_.peek(1).kind != Token::Kind::End))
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
        if (tokens_.peek().kind != Token::Kind::Name) tokens_.refuse_next("an instruction or a declaration");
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
            if (tokens_.peek().kind == Token::Kind::Symbol && !tokens_.peek().is("=") && tokens_.peek(1).is("="))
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

}  // namespace

KernelSyntax parse_kernel(TokenStream& tokens) {
    const Token& opener = tokens.take();
    KernelSyntax kernel{take_name(tokens, "the kernel's name")};
    tokens.expect_line_end();
    KernelParser parser(tokens, kernel);
    parser.parse_lines({});
    parser.expect_end(opener);
    return kernel;
}

void parse_domains(KernelSyntax& kernel, const std::string& text) {
    for (TokenStream tokens(make_source("<domains>", text)); tokens.peek().kind != Token::Kind::End;) {
        add_domain(kernel, parse_domain(tokens));
        if (!tokens.take_if(",") && tokens.peek().ends_line()) tokens.take();
    }
}

void parse_assumptions(KernelSyntax& kernel, const std::string& text) {
    for (TokenStream tokens(make_source("<assumptions>", text)); tokens.peek().kind != Token::Kind::End;) {
        kernel.assumptions.push_back(parse_assumption(tokens));
        tokens.expect_line_end();
    }
}

void parse_kernel_lines(KernelSyntax& kernel, const std::string& text) {
    TokenStream tokens(make_source("<instructions>", text));
    KernelParser(tokens, kernel).parse_lines({});
    if (tokens.peek().kind != Token::Kind::End) tokens.refuse_next("an instruction");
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
