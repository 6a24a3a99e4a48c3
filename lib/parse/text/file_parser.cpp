#include "parse/text/declaration_parser.h"
#include "parse/text/kernel_parser.h"
#include "parse/text/schedule_parser.h"

namespace polyc::parse {

FileSyntax parse_sections(const std::shared_ptr<const Source>& source) {
    TokenStream tokens(source);
    FileSyntax file;
    while (tokens.peek().kind != Token::Kind::End) {
        if (tokens.line_has(":=")) {
            file.rules.push_back(parse_rule(tokens));
        } else if (tokens.take_if("import")) {
            if (tokens.peek().kind != Token::Kind::String) tokens.refuse_next("the name of a .knl file in quotes");
            const Token& path = tokens.take();
            file.imports.push_back({string_in(path), path.where});
        } else if (tokens.peek().is("schedule")) {
            append(file.schedules, parse_schedules(tokens));
        } else if (tokens.peek().is("kernel")) {
            file.kernels.push_back(parse_kernel(tokens));
        } else {
            tokens.refuse_next("'kernel' or 'schedule', an 'import' or a rule");
        }
        tokens.expect_line_end();
    }
    return file;
}

}  // namespace polyc::parse
