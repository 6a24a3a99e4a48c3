#include "cc/launch_code.h"

#include "driver/api/function_state.h"
#include "offload/abi.h"
#include "support/scalar_types.h"

namespace polyc::cli {
namespace {

using import::CText;
using import::HostValue;
using import::no_id;
using offload::Passing;

std::string c_string(std::string_view text) {
    std::string literal = "\"";
    for (const char c : text) {
        // A question mark could start a trigraph.
        const bool is_plain = c >= ' ' && c <= '~' && c != '"' && c != '\\' && c != '?';
        literal += is_plain ? std::string(1, c) : cat("\\{:03o}", static_cast<unsigned char>(c));
    }
    return literal + '"';
}

/// With no header's help.
std::string c_type(Type type) {
    if (is_float(type)) return type == Type::F32 ? "float" : "double";
    const std::map<std::size_t, std::string> by_size = {{1, "char"}, {2, "short"}, {4, "int"}, {8, "long long"}};
    return (is_unsigned(type) ? "unsigned " : "signed ") + by_size.at(size_of(type));
}

/// The declarations that the launch's C must see, by name.
std::map<std::string, const CText::Name*> names_needed(const CText& text, const Offload& offload) {
    std::vector<HostValue> values = offload.listing.checks;
    append(values, offload.listing.epilogue);
    for (const auto& entry : offload.listing.arguments) values.push_back(entry.second);
    const import::Id here = offload.in_clang.first;
    std::map<std::string, const CText::Name*> needed;
    for (const HostValue& value : values) {
        for (const import::Id variable : value.variables) {
            const auto own = std::ranges::find(text.names, variable, &CText::Name::variable);
            const CText::Name* seen = own != text.names.end() && own->first == no_id ? &*own : nullptr;
            for (const CText::Name& other : text.names)
                if (own != text.names.end() && other.text == own->text && other.first < here && here <= other.last &&
                    (seen == nullptr || other.first > seen->first))
                    seen = &other;
            if (seen == nullptr || seen->variable != variable || needed.emplace(seen->text, seen).first->second != seen)
                refuse({}, cat("the kernel needs a variable '{}' that cannot be named where the region starts",
                               own != text.names.end() ? own->text : value.text));
        }
    }
    return needed;
}

class LaunchWriter {
  public:
    explicit LaunchWriter(const Offload& offload)
        : offload_(offload), kernel_(*FunctionAccess::state(offload.function).as_written) {
        for (const auto& name : kernel_.arguments) add(kernel_.variable(name), offload.listing.arguments.at(name));
    }

    /// Statements that set `__polyc_done` if the kernel has run.
    std::string text(const std::string& source) const {
        const std::string place = c_string(offload_.place);
        std::string checks;
        for (const HostValue& check : offload_.listing.checks)
            checks += cat("if (!({})) __polyc_decline({}, {}); else ", check.text, place, c_string(check.text));
        return cat(
            "{}{{ {}void* const __polyc_addresses[] = {{{}0}}; const unsigned long __polyc_sizes[] = {{{}0}}; "
            "if (__polyc_launch({}, {}, {}, __polyc_addresses, __polyc_sizes)) {{ __polyc_done = 1; {} {}}} }}",
            checks, copies_, addresses_, sizes_, place, c_string(source), c_string(passings_),
            join(offload_.listing.epilogue, " ", std::mem_fn(&HostValue::text)), results_);
    }

  private:
    void add(const ir::Variable& argument, const HostValue& host) {
        switch (host.kind) {
            case HostValue::Kind::Value: return add_copy(argument, host.text);
            case HostValue::Kind::Object: return pass(argument, Passing::Object, cat("&({})", host.text));
            case HostValue::Kind::Array: return pass(argument, Passing::Array, host.text);
            case HostValue::Kind::Derived: return;
            case HostValue::Kind::Extent: return pass(argument, Passing::Extent, "(char*)0");
            case HostValue::Kind::Pointer:
                return pass(argument,
                            host.pointer_axes > 0 ? static_cast<Passing>('0' + host.pointer_axes) : Passing::Pointer,
                            host.text);
            default: refuse({}, cat("C has no way to pass the kernel's argument '{}'", argument.name));
        }
    }

    void add_copy(const ir::Variable& argument, const std::string& value) {
        const std::string copy = "__polyc_of_" + argument.name;
        const Type type = known_type(argument.type);
        copies_ +=
            cat("{} {} = {}({}); ", c_type(type), copy, type == Type::Bool ? "!!" : cat("({})", c_type(type)), value);
        if (kernel_.written_variables().contains(argument.name))
            results_ += cat("{0} = (__typeof__({0})){1}; ", value, copy);
        pass(argument, Passing::Copy, "&" + copy);
    }

    void pass(const ir::Variable& argument, Passing passing, const std::string& address) {
        passings_ += cat("{}:{} ", argument.name, static_cast<char>(passing));
        addresses_ += cat("(void*)({}), ", address);
        sizes_ += cat("sizeof *({}), ", address);
    }

    const Offload& offload_;
    const ir::Kernel& kernel_;
    std::string copies_;
    std::string passings_;
    std::string addresses_;
    std::string sizes_;
    std::string results_;
};

}  // namespace

void check_surroundings(const CText& text, const Offload& offload) {
    const auto [first, last] = offload.in_clang;
    for (const CText::Name& name : text.names) {
        if (name.first < first || name.first > last) continue;
        for (import::Id later = last + 1; later <= name.last; ++later)
            if (text.tokens.at(later).text == name.text)
                Refusal({}, cat("the region declares '{}', which the code after it uses", name.text))
                    .help("declare it before the region")
                    .raise();
    }
    names_needed(text, offload);
    const LaunchWriter passes_each_argument(offload);
}

void insert_launch(Preprocessed& file, const CText& text, const Offload& offload, const std::string& source) {
    std::string aliases;
    for (const auto& [name, declared] : names_needed(text, offload))
        if (!declared->qualified.empty()) aliases += cat("__typeof__({0})& {1} = {0}; ", declared->qualified, name);
    // The launch's variables end with the statement expression, so no jump passes them.
    file.surround(offload.in_compiler,
                  cat(" {{ if (!__extension__({{ int __polyc_done = 0; {}{} __polyc_done; }})) {{ ", aliases,
                      LaunchWriter(offload).text(source)),
                  " } } ");
}

}  // namespace polyc::cli
