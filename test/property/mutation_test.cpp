// The other tests would notice if polyc left out its barriers or its check.

#include <list>
#include <regex>

#include "codegen/lower.h"
#include "driver/variants/variants.h"
#include "parse/text/lexer.h"
#include "property/random_schedule.h"
#include "property/trial.h"
#include "runtime/emu/emulator.h"
#include "schedule/check/checks.h"
#include "support/catch.h"
#include "transforms/transforms.h"

namespace polyc::property {
namespace {

/// A schedule for one call, taken through the pipeline by hand so that steps can be left out.
class Mutant {
  public:
    Mutant(const std::string& text, const Sizes& sizes)
        : unscheduled_(load_text(text, "<text>", {.schedule = "none"})), sizes_(sizes) {
        const parse::FileSyntax file = parse::parse_file(parse::make_source("<text>", text));
        const auto kernel = std::make_shared<const ir::Kernel>(driver::make_unscheduled(file.kernels[0]));
        driver::Variants variants(kernel, file.schedules, true);
        const driver::Choice choice = variants.choose(driver::bind(*kernel, make_data().arguments(), {}));
        binding_ = choice.binding;
        ir::Kernel typed = variants.typed(choice).first;
        transforms::assign_automatic_axes(typed);
        plan_ = schedule::make_plan(std::move(typed));
        program_ = codegen::lower(plan_, {});
        compiled_ = driver::summarize(program_, codegen::print_cuda(program_));
    }

    bool is_legal() const {
        try {
            schedule::check_legality(plan_);
            return true;
        } catch (const Error& error) {
            if (error.kind() != Error::Kind::Refused) throw;
            return false;
        }
    }

    /// False if it has none.
    bool remove_barriers() {
        std::string& text = compiled_.text;
        const std::size_t length = text.size();
        text = std::regex_replace(text, std::regex(R"(__syncthreads\(\);)"), "");
        return text.size() < length;
    }

    /// What `emu` reports, or how its result differs from ref's. Empty if all is well.
    std::string symptom() const {
        CallData expected = make_data();
        expected.run(unscheduled_, Device::Ref);
        const driver::Variant variant(compiled_, std::make_shared<const ir::Kernel>(program_.kernel));
        const auto& module = variant.module<runtime::EmulatedModule>(compiled_.entry_points());
        CallData got = make_data();
        try {
            run(module, got.arguments());
        } catch (const Error& error) {
            return error.what();
        }
        return got.difference_from(expected).value_or("");
    }

  private:
    CallData make_data() const { return {unscheduled_, sizes_, 0}; }

    void run(const runtime::EmulatedModule& module, const Arguments& arguments) const {
        const codegen::Program& program = program_;
        ir::Values sizes = binding_.sizes();
        std::list<cli::HostArray> temporaries;
        std::vector<runtime::Buffer> buffers;
        std::vector<std::int64_t> values;
        for (const ir::Variable* parameter : program.parameters()) {
            const std::string& name = parameter->name;
            if (!parameter->is_array && !parameter->is_temporary()) {
                values.push_back(sizes.at(name));
                continue;
            }
            const Tensor tensor =
                parameter->is_temporary()
                    ? temporaries.emplace_back(name, *parameter->type, required_shape(*parameter, binding_)).view()
                    : std::get<Tensor>(arguments.at(name));
            const auto cells = static_cast<std::size_t>(driver::cell_count(tensor.shape));
            buffers.push_back({name, tensor.data, cells * size_of(tensor.type), size_of(tensor.type),
                               program.written.contains(name)});
            values.push_back(reinterpret_cast<std::intptr_t>(tensor.data));
        }
        driver::for_each_launch(program.steps, sizes, [&](std::size_t function) {
            const schedule::Launch& launch = program.functions[function].launch;
            std::vector<std::int64_t> all = values;
            for (const auto& iname : launch.host_inames) all.push_back(sizes.at(iname));
            std::vector<void*> pointers;
            pointers.reserve(all.size());
            for (auto& value : all) pointers.push_back(&value);
            const auto lengths = driver::grid_of(compiled_.functions[function], sizes).value();
            runtime::Dim3 grid;
            std::copy(lengths.begin(), lengths.end(), grid.begin());
            module.launch({function, grid, pointers.data()}, buffers);
        });
    }

    Function unscheduled_;
    Sizes sizes_;
    driver::Binding binding_;
    schedule::Plan plan_;
    codegen::Program program_;
    driver::Compiled compiled_;
};

struct Example {
    std::string instructions;
    std::string calls;

    Mutant mutant() const {
        return {cat(R"(kernel example
                           domain {{ [i] : 0 <= i < n }}
                           domain {{ [j, k] : 0 <= j, k < m }}
                           arg a : i32[n + 1, m + 1]
                           arg out : i32[n, m]
                           {}
                       end
                       schedule chosen for example
                           {}
                       end)",
                    instructions, calls),
                {.n = 5, .m = 64}};
    }
};

TEST_CASE("emu notices when the barriers are removed", "[property]") {
    const std::string row_per_block = "fix_parameters(m=64)\n tag_inames('i:g.0, j:l.0, k:l.0')\n";
    const Example example = GENERATE_COPY(
        Example{"out[i, j] = a[i, j] + a[i, j + 1]", row_per_block + "add_prefetch('a', 'j', default_tag='l.auto')"},
        Example{"<> total = sum(k, a[i, k])\n out[i, j] = total", row_per_block},
        Example{"a[i, k] = k {id=fill}\n out[i, j] = a[i, m - 1 - j] {dep=fill}", row_per_block},
        Example{"a[i + 1, j] = a[i, j + 1] + 1", "fix_parameters(m=64)\n tag_inames('j:l.0')"});
    INFO(example.instructions);
    Mutant mutant = example.mutant();
    REQUIRE(mutant.is_legal());
    REQUIRE(mutant.symptom().empty());
    REQUIRE(mutant.remove_barriers());
    CHECK_THAT(mutant.symptom(), has_text("data race") || has_text("shared"));
}

TEST_CASE("without the check, illegal schedules go wrong", "[property]") {
    const auto [example, symptom] = GENERATE(table<Example, std::string>({
        {{"a[i + 1, j] = a[i, j + 1] + 1", "prioritize_loops('j, i')"}, "but ref has"},
        {{"a[i + 1, j] = a[i, j] + 1", "tag_inames('i:g.0')"}, "data race"},
        {{"a[i, j + 1] = a[i, j] + 1", "split_iname('j', 8, inner_tag='l.0')"}, "data race"},
        {{"a[i, j + 1] = a[i, j] + 1", "unroll('j', 8)\n add_prefetch('a', 'j_inner')"}, "but ref has"},
        {{"out[i, j] = a[i, j] {id=use, dep=*}\n a[i, j + 1] = j {dep=use}", "split_iname('j', 4, inner_tag='ilp')"},
         "but ref has"},
    }));
    INFO(example.instructions << "\n" << example.calls);
    const Mutant mutant = example.mutant();
    CHECK_FALSE(mutant.is_legal());
    CHECK_THAT(mutant.symptom(), has_text(symptom));
}

TEST_CASE("the random schedules expose both mutations", "[property]") {
    constexpr int enough = 5;
    int unchecked = 0;
    int unsynchronized = 0;
    for (std::uint64_t seed = 1; seed <= 400 && std::min(unchecked, unsynchronized) < enough; ++seed) {
        const RandomKernel kernel = random_kernel(seed);
        const RandomSchedule schedule = random_schedule(seed, kernel);
        std::optional<Mutant> mutant;
        try {
            mutant.emplace(kernel.text + schedule.text, schedule.sizes[0]);
        } catch (const Error&) {
            continue;  // More than the check stands in its way.
        }
        if (!mutant->is_legal()) {
            if (unchecked < enough && !mutant->symptom().empty()) ++unchecked;
        } else if (mutant->remove_barriers() && !mutant->symptom().empty()) {
            ++unsynchronized;
        }
    }
    CHECK(unchecked >= enough);
    CHECK(unsynchronized >= enough);
}

}  // namespace
}  // namespace polyc::property
