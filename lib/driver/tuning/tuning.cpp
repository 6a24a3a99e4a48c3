#include "driver/tuning/tuning.h"

#include <bit>

#include "parse/text/lexer.h"
#include "runtime/cuda/cuda.h"
#include "runtime/cuda/device.h"

namespace polyc::driver {
namespace {

/// FNV-1a over the tokens of a kernel and its schedules, or with `takes_all` over all of them.
void add_tokens(std::uint64_t& hash, const std::shared_ptr<const Source>& source, const std::string& kernel,
                bool takes_all) {
    parse::TokenStream tokens(source);
    bool is_ours = false;
    for (bool starts_line = true; tokens.peek().kind != parse::Token::Kind::End;) {
        if (starts_line && tokens.peek().is("kernel") && tokens.peek(2).ends_line())
            is_ours = tokens.peek(1).is(kernel);
        if (starts_line && tokens.peek().is("schedule") && tokens.peek(2).is("for") && tokens.peek(4).ends_line())
            is_ours = tokens.peek(3).is(kernel);
        const parse::Token& token = tokens.take();
        starts_line = token.ends_line();
        if ((!is_ours && !takes_all) || starts_line) continue;
        for (const char byte : cat("{} ", token.text))
            hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3U;
    }
}

/// Comments and spacing do not count. The file's other kernels count only if it imports or has shared rules.
/// Records hold it, so it must stay the same from release to release.
std::string digest_of(const parse::ScheduleSyntax& schedule, const std::string& kernel) {
    std::uint64_t hash = 0xcbf29ce484222325U;
    if (schedule.files.empty()) add_tokens(hash, schedule.name.where.source, kernel, false);
    for (const auto& source : schedule.files) add_tokens(hash, source, kernel, true);
    return cat("{:016x}", hash);
}

bool has_aligned_rows(const Layout& layout, Type type) {
    const std::int64_t lanes = Layout().alignment / static_cast<std::int64_t>(size_of(type));
    if (layout.alignment < Layout().alignment) return false;
    if (layout.strides.empty()) return layout.shape.size() < 2 || layout.shape.back() % lanes == 0;
    return std::all_of(layout.strides.begin(), layout.strides.end() - 1,
                       [&](std::int64_t stride) { return stride % lanes == 0; });
}

/// Such as "x:f16 y:f16,unaligned cols<=2048 rows<=1". Records hold it too.
std::string shape_class(const ir::Kernel& kernel, const Binding& binding) {
    std::vector<std::string> words;
    const std::map<std::string, Type> types(binding.types.begin(), binding.types.end());
    for (const auto& [name, layout] : binding.layouts) {
        const bool has_gaps = !layout.strides.empty() && layout.strides.back() != 1;
        words.push_back(cat("{}:{}{}{}{}", name, type_name(types.at(name)), has_gaps ? ",strided" : "",
                            has_aligned_rows(layout, types.at(name)) ? "" : ",unaligned",
                            binding.aliases.contains(name) ? ",in-place" : ""));
    }
    for (const auto& [name, value] : binding.sizes())
        if (contains(kernel.arguments, name) && kernel.variable(name).argument().is_size)
            words.push_back(cat("{}<={}", name, value > 0 ? std::bit_ceil(static_cast<std::uint64_t>(value)) : 0));
    return join(words, " ");
}

}  // namespace

TuningKey tuning_key(const Variants& variants, const Binding& binding, const std::string& gpu) {
    const ir::Kernel& kernel = variants.kernel();
    return {gpu, kernel.name, digest_of(variants.tunable_schedules().at(0), kernel.name), shape_class(kernel, binding)};
}

std::optional<Choice> tuned_choice(Variants& variants, const Choice& untuned, const Arguments& arguments,
                                   const std::map<std::string, std::int64_t>& misaligned) {
    const auto records = read_tuning(tuning_path());
    if (!any_of(*records, [&](const TuningRecord& record) { return record.key.kernel == variants.kernel().name; }))
        return std::nullopt;
    if (const auto schedules = variants.tunable_schedules(); schedules.empty() || !schedules[0].name.where)
        return std::nullopt;
    try {
        const runtime::ContextScope context(device_pointer_in(arguments));
        const TuningKey key = tuning_key(variants, untuned.binding, runtime::current_gpu().name);
        const auto record =
            std::find_if(records->rbegin(), records->rend(), [&](const TuningRecord& each) { return each.key == key; });
        if (record == records->rend()) return std::nullopt;
        auto choice = variants.reconfigure(untuned, record->winner);
        if (choice) variants.variant(*choice, misaligned)->check_shared_memory(choice->binding.target);
        return choice;
    } catch (const Error&) {
        // If it is the call that is at fault and not the record, the untuned call will say so.
        return std::nullopt;
    }
}

}  // namespace polyc::driver
