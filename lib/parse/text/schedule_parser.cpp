#include "parse/text/schedule_parser.h"

#include "parse/text/expression_parser.h"
#include "parse/text/list_parser.h"
#include "support/limits.h"

namespace polyc::parse {
namespace {

ScheduleLine parse_schedule_line(TokenStream& tokens) {
    const Token& first = tokens.peek();
    ScheduleLine line;
    if (tokens.take_if("let")) {
        line.kind = ScheduleLine::Kind::Let;
        line.name = take_name(tokens, "a name").text;
        tokens.expect("=");
    } else if (tokens.take_if("when")) {
        line.kind = ScheduleLine::Kind::When;
    } else if (first.kind == Token::Kind::Name && tokens.peek(1).is("=")) {
        Refusal(first.where, "a schedule's line is a call, with no assignment")
            .help("leave the kernel out, as in split_iname(\"i\", 16); 'let' names a value")
            .raise();
    } else if (first.kind != Token::Kind::Name || !tokens.peek(1).is("(")) {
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

}  // namespace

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
        if (tokens.peek().kind == Token::Kind::End || tokens.peek().is("schedule") || tokens.peek().is("kernel"))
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

ScheduleSyntax parse_lone_schedule(const std::shared_ptr<const Source>& source) {
    TokenStream tokens(source);
    return parse_schedules(tokens)[0];
}

}  // namespace polyc::parse
