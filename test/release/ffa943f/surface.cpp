// Uses every declaration of the C++ API. Each transform gets each of its options, and its result must compile.

#include <polyc/polyc.h>

#include <fstream>
#include <iostream>
#include <type_traits>

using namespace polyc;
using Strings = std::vector<std::string>;
using Shape = std::vector<std::int64_t>;

static int failures = 0;

static void expect(int line, const std::function<bool()>& holds) {
    try {
        if (holds()) return;
    } catch (const Error& error) {
        std::cerr << error.what();
    }
    std::cerr << "surface.cpp:" << line << " does not hold\n";
    ++failures;
}
#define EXPECT(...) expect(__LINE__, [&]() -> bool { return __VA_ARGS__; })

static bool has(const std::string& text, const std::string& part) { return text.find(part) != std::string::npos; }
static bool compiles(const Kernel& kernel) { return has(generate_cuda(kernel), "__global__"); }
static bool has_id(const Kernel& kernel, const std::string& match) { return compiles(kernel) && !kernel.find_instructions(match).empty(); }
static bool has_iname(const Kernel& kernel, const std::string& name, const std::string& tag = "") {
    for (const InameInfo& iname : kernel.inames())
        if (iname.name == name && iname.tag == tag) return compiles(kernel);
    return false;
}
static Kernel typed(const std::string& domains, const std::string& instructions) { return add_dtypes(make_kernel(domains, instructions), {{"a", "f32"}}); }
template <class Work>
static bool is_refused(Work work) {
    try {
        work();
    } catch (const Error& error) {
        const std::exception& base = error;
        return error.kind() == Error::Kind::Refused && !error.diagnostics().empty() && has(base.what(), "error");
    }
    return false;
}

static void loops() {
    const Kernel k = typed("{ [i, j] : 0 <= i < n and 0 <= j < 8 }", "out[i, j] = 2*a[i, j] {id=w}");
    const SplitOptions split = {.outer_iname = "o", .inner_iname = "p", .outer_tag = "g.0", .inner_tag = "l.0", .slabs = {0, 1}, .within = "id:w"};
    EXPECT(has_iname(split_iname(k, "i", 4), "i_inner") && has_iname(split_iname(k, "i", 4, split), "p", "l.0"));
    EXPECT(has_iname(chunk_iname(k, "j", 2), "j_outer") && has_iname(chunk_iname(k, "j", 2, split), "o", "g.0"));
    EXPECT(has_iname(unroll(k, "j", 4), "j_inner", "unr"));
    const std::vector<Level> levels = {{.length = std::nullopt, .tag = "g.0"}, {4, "l.0"}};
    EXPECT(compiles(distribute(k, "i", levels)) && compiles(distribute(k, "j", levels, DistributeOptions{.align = "a", .slabs = {0, 1}})));
    EXPECT(has_iname(tag_inames(k, "i:g.0, j:l.0"), "j", "l.0") && has_iname(tag_inames(k, {{"i", "g.0"}, {"j", "ilp"}}), "j", "ilp"));
    EXPECT(has_iname(untag_inames(tag_inames(k, "i:g.0"), "i"), "i"));
    EXPECT(prioritize_loops(k, {"j", "i"}).loop_tree().at(0).iname == "j");
    EXPECT(has_iname(join_inames(k, "i, j"), "j_and_i") && has_iname(join_inames(k, "i, j", JoinOptions{.new_iname = "f", .tag = "g.0", .within = "id:w"}), "f", "g.0"));
    EXPECT(has_iname(affine_map_inames(k, "i", "s", {"s = i + 1"}), "s"));
    EXPECT(has_iname(map_domain(k, "{ [i, j] -> [wave, row] : wave = i + j and row = i }"), "wave"));
    EXPECT(has_iname(duplicate_inames(k, "i", "id:w"), "i_0"));
    EXPECT(has_iname(duplicate_inames(k, "i", "id:w", DuplicateOptions{.new_inames = "c", .suffix = "", .tags = {{"i", "g.0"}}}), "c", "g.0"));
    EXPECT(has_iname(duplicate_inames(k, "i", "id:w", {.suffix = "_x"}), "i_x"));
    const RenameOptions renaming = {.existing_ok = true, .within = "id:w", .preserve_tags = false};
    EXPECT(has_iname(rename_iname(k, "i", "r"), "r") && has_iname(rename_iname(tag_inames(k, "i:g.0"), "i", "r", renaming), "r"));
    EXPECT(has_iname(rename_inames(k, "i", "r"), "r") && has_iname(rename_inames(k, "i", "r", renaming), "r"));
    EXPECT(compiles(remove_unused_inames(k)) && compiles(remove_unused_inames(k, Names())));
    EXPECT(compiles(add_inames_for_unused_hw_axes(k)) && compiles(add_inames_for_unused_hw_axes(k, WithinOptions{.within = "id:w"})));
    EXPECT(partition_instruction(k, "w", {"j < 4"}).instructions().size() == 2);
    EXPECT(compiles(auto_schedule(k)));
    const auto backwards = [](const InstructionInfo&) { return InstructionChange{.loops = "{ [j] -> [back] : back = 7 - j }", .depends_on = Strings()}; };
    EXPECT(has_iname(map_instructions(k, "id:w", backwards), "back"));

    EXPECT(compiles(fix_parameters(k, {{"n", std::int64_t{3}}})) && compiles(assume(k, "n > 0")));
    EXPECT(compiles(tag_array_axes(k, "a", "f,f")) && compiles(add_padding(k, "a", 0, 64)));
    EXPECT(compiles(set_array_axis_names(k, "a", "row, col")));
    EXPECT(compiles(split_array_axis(k, "a", 1, 4)) && compiles(split_array_axis(k, "a", 1, 4, SplitArrayOptions{.order = "F"})));
    EXPECT(set_argument_order(rename_argument(k, "out", "z"), "z, n").arguments().at(0).name == "z");
    EXPECT(has_iname(to_batched(k, "count", "a, out"), "ibatch"));
    EXPECT(has_iname(to_batched(k, "2", "a, out", BatchOptions{.batch_iname_prefix = "b", .sequential = true}), "b", "for"));
    const Kernel blocks = tag_inames(k, "i:g.0, j:l.0");
    EXPECT(compiles(prefetch_to_cache(blocks, "a")) && compiles(prefetch_to_cache(blocks, "a", CachePrefetchOptions{.distance = 1 << 20})));
    const Kernel scatter = typed("{ [i] : 0 <= i < n }", "arg at : i32[n]\nout[at[i]] = a[i]");
    EXPECT(is_refused([&] { generate_cuda(tag_inames(scatter, "i:g.0")); }) && compiles(tag_inames(assume_distinct(scatter, "out", "i"), "i:g.0")));
}

static void instructions_and_temporaries() {
    const Kernel k = typed("{ [i, j] : 0 <= i < n and 0 <= j < 8 }", "<> t = 2*a[i] {id=first}\nout[i, j] = t + j {id=second}\nother[i] = 1 {id=third}\n... nop {id=idle}");
    EXPECT(compiles(add_inames_to_insn(k, "j", "id:first")) && compiles(add_dependency(k, "id:third", "id:second")));
    EXPECT(has_id(add_barrier(k, "id:second", "id:third"), "id:g_barrier"));
    EXPECT(has_id(add_barrier(k, "id:first", "id:second", BarrierOptions{.id_based_on = "b", .tags = "mine", .synchronization_kind = "local", .within_inames = Names("i")}), "id:b and tag:mine"));
    EXPECT(has_id(tag_instructions(k, "x"), "tag:x") && has_id(tag_instructions(k, "x", {.within = "id:first"}), "tag:x"));
    EXPECT(compiles(set_instruction_priority(k, "id:third", 1)) && compiles(add_nosync(k, "any", "id:first", "id:second")));
    EXPECT(remove_instructions(k, "idle").find_instructions("id:idle").empty());
    EXPECT(assignment_to_subst(k, "t").find_instructions("writes:t").empty());
    EXPECT(compiles(assignment_to_subst(k, "t", AssignmentToSubstOptions{.extra_arguments = "i", .within = "id:second"})));
    EXPECT(compiles(set_temporary_address_space(k, "t", "local")) && compiles(save_and_reload_temporaries(k)));

    const Kernel two = typed("{ [i] : 0 <= i < 8 }", "<> s = a[i]\nx[i] = s\n<> t = 2*a[i]\ny[i] = t");
    const PrivatizeOptions only = {.only_var_names = "t"};
    EXPECT(compiles(unprivatize_temporaries_with_inames(privatize_temporaries_with_inames(two, "i"), "i")));
    EXPECT(compiles(unprivatize_temporaries_with_inames(privatize_temporaries_with_inames(two, "i", only), "i", only)));
    EXPECT(compiles(alias_temporaries(two, "s, t")) && compiles(alias_temporaries(two, "s, t", AliasOptions{.base_name_prefix = "both", .synchronize_for_exclusive_use = true})));
}

static void staging() {
    const Kernel k = typed("{ [i, j] : 0 <= i < n and 0 <= j < 8 }", "f(x, y) := 2*a[x, y]\nout[i, j] = f(i, j) + a[i, j] {id=w}");
    EXPECT(has_id(add_prefetch(k, "a"), "writes:a_fetch"));
    EXPECT(has_id(add_prefetch(k, "a", "j", PrefetchOptions{.dim_arg_names = "r, c", .default_tag = "unr", .temporary_name = "tile", .temporary_address_space = "private",
                                                            .fetch_bounding_box = true, .fetch_outer_inames = Names("i"), .within = "id:w", .prefetch_insn_id = "load",
                                                            .footprint_subscripts = {"i, :"}}), "id:load and writes:tile"));
    EXPECT(has_id(precompute(k, "f"), "writes:f"));
    EXPECT(has_id(precompute(k, "f", "j", PrecomputeOptions{.temporary_name = "tile", .precompute_inames = "c", .precompute_outer_inames = Names("i"), .default_tag = "unr",
                                                            .fetch_bounding_box = true, .temporary_address_space = "private", .within = "id:w", .storage_axes = "y",
                                                            .storage_axis_to_tag = {{"y", "unr"}}, .dtype = "f32", .compute_insn_id = "fill"}), "id:fill and writes:tile"));
    EXPECT(has_id(buffer_array(k, "out", "j"), "writes:out_buf"));
    EXPECT(has_id(buffer_array(k, "out", "j", BufferOptions{.init_expression = "0", .store_expression = "buffer", .stores = true, .within = "id:w", .default_tag = "unr",
                                                            .temporary_scope = "private"}), "writes:out_buf"));
    EXPECT(has_id(precompute(extract_subst(k, "g", "a[i, j]"), "g"), "writes:g") && compiles(extract_subst(k, "g", "a[p, q]", "p, q", {.within = "id:w"})));
    EXPECT(compiles(expand_subst(k)) && compiles(expand_subst(k, {.within = "id:w"})));

    Kernel dot = typed("{ [i, k] : 0 <= i < 16 and 0 <= k < n }", "arg b : f32[n]\nout[i] = sum(k, a[i, k] * b[k])");
    dot = add_prefetch(split_iname(tag_inames(dot, "i:l.0"), "k", 16), "b", "k_inner", {.default_tag = "l.0"});
    EXPECT(compiles(pad_tiles(add_prefetch(dot, "a", "i, k_inner", {.default_tag = "l.auto"}), "a_fetch, b_fetch")));
    EXPECT(compiles(double_buffer(dot, "b_fetch", "k_outer")));
}

static void reductions_and_composition() {
    const Kernel k = typed("{ [i, j] : 0 <= i, j < 8 }", "out[0] = sum((i, j), a[i, j]) {id=w}");
    EXPECT(compiles(split_reduction_inward(k, "j")) && compiles(split_reduction_inward(k, "j", {.within = "id:w"})));
    EXPECT(compiles(split_reduction_outward(k, "j")) && compiles(split_reduction_outward(k, "j", {.within = "id:w"})));
    const Kernel shared = typed("{ [i] : 0 <= i < 8 }", "out[0] = sum(i, a[i]) + max(i, a[i]) {id=w}");
    EXPECT(has_iname(make_reduction_inames_unique(shared), "i_0") && has_iname(make_reduction_inames_unique(shared, UniqueInamesOptions{.inames = "i", .within = "id:w"}), "i_0"));
    const Kernel scan = typed("{ [i, j] : 0 <= i < n and 0 <= j <= i }", "out[i] = sum(j, a[j]) {id=w}");
    EXPECT(compiles(realize_reduction(k)));
    EXPECT(compiles(realize_reduction(scan, RealizeOptions{.insn_id_filter = "w", .automagic_scans_ok = true, .force_scan = true, .force_outer_iname_for_scan = "i"})));

    const Kernel first = typed("{ [i] : 0 <= i < n }", "b[i] = 2*a[i]");
    const Kernel second = make_kernel("{ [i] : 0 <= i < n }", "c[i] = b[i] + 1");
    EXPECT(has_id(fuse_kernels({first, second}), "writes:c"));
    EXPECT(has_id(fuse_kernels({second, first}, FuseOptions{.suffixes = {"_x", "_y"}, .data_flow = {DataFlow{.variable = "b", .from = 1, .to = 0}}}), "writes:c"));
    const Kernel callee = make_kernel("{ [i] : 0 <= i < 4 }", "y[i] = 2*x[i]", {.name = "twice"});
    const Kernel caller = make_kernel("{ [p, q] : 0 <= p, q < 4 }", "arg a : f32[4]\narg b : f32[4]\n[p]: b[p] = twice([q]: a[q])");
    EXPECT(has_id(inline_callable_kernel(merge({caller, callee}), "twice"), "writes:b"));
}

static void inspection() {
    EXPECT(Names("i, j").names == Strings({"i", "j"}) && Names(std::string("i")).names == Names(Strings{"i"}).names);
    EXPECT(InameTags(std::string("i:g.0")).tags == InameTags(std::vector<InameTags::Pair>{{"i", "g.0"}}).tags);
    const Kernel k = make_kernel("{ [i] : 0 <= i < n } { [j] : 0 <= j < 4 }", "arg a : f32[n, 4]\nout[i, j] = a[i, j] {id=w, tags=mine}", KernelOptions{.name = "copy", .assumptions = "n > 0"});
    EXPECT(k.name() == "copy" && k.warnings().empty() && has(k.to_string(), "out") && has(generate_c(k), "copy"));
    const ArgumentInfo a = k.arguments().at(0);
    EXPECT(a.name == "a" && a.is_array && a.is_read && !a.is_written && !a.is_size && a.type == Type::F32 && a.shape == Strings({"n", "4"}));
    const InameInfo j = k.inames().at(1);
    EXPECT(j.name == "j" && j.tag.empty() && j.first.value() == 0 && j.last.value() == 3);
    const InstructionInfo w = k.instructions().at(0);
    EXPECT(w.id == "w" && has(w.text, "out") && w.inames == Strings({"i", "j"}) && w.depends_on.empty() && has(w.domain, "{"));
    EXPECT(w.tags == Strings{"mine"} && w.reads == Strings{"a"} && w.writes == Strings{"out"});
    const LoopTreeNode loop = k.loop_tree().at(0);
    EXPECT(loop.iname == "i" && loop.body.at(0).body.at(0).instruction == "w");
    EXPECT(Function(k).kernel().name() == "copy");

    Strings names;
    for (const Type type : {Type::Bool, Type::I8, Type::I16, Type::I32, Type::I64, Type::U8, Type::U16, Type::U32, Type::U64, Type::F16, Type::BF16, Type::F32, Type::F64})
        names.emplace_back(type_name(type));
    EXPECT(names == Strings({"bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32", "f64"}));
    EXPECT(parse_type("float32") == Type::F32 && !parse_type("nothing").has_value() && size_of(Type::BF16) == 2 && !version().empty());
    static_assert(std::is_same_v<Scalar, std::variant<std::int64_t, std::uint64_t, double, bool>>);
    static_assert(std::is_same_v<Arguments::mapped_type, Argument>);

    using Severity = Diagnostic::Severity;
    const Diagnostic message = {.severity = Severity::Warning, .message = "m", .file = "f", .line = 2, .column = 3, .length = 1, .source_line = "abc"};
    EXPECT(has(render({message}), "f:2:3: warning: m") && has(render({message}, true), "\x1b["));
    for (const Severity severity : {Severity::Error, Severity::Note, Severity::Help}) EXPECT(has(render({{.severity = severity, .message = "m"}}), ": m"));
    for (const Error::Kind kind : {Error::Kind::Refused, Error::Kind::Environment, Error::Kind::Internal}) EXPECT(Error(kind, {message}).kind() == kind);
}

struct DlTensor {
    void* data;
    struct { int device_type; } device;
    int ndim;
    struct { std::uint8_t code, bits; std::uint16_t lanes; } dtype;
    std::int64_t *shape, *strides;
    std::uint64_t byte_offset;
};
struct DlManaged { DlTensor dl_tensor; };
struct DlVersioned {
    struct { unsigned major; } version;
    std::uint64_t flags;
    DlTensor dl_tensor;
};

static void calls() {
    const std::string text = "kernel scale\ndomain { [i] : 0 <= i < n }\narg x : T[n]\narg y : T[n]\narg factor : f32\ny[i] = factor * x[i]\nend\n"
                             "schedule blocks for scale\ntune threads = [32, 64]\nsplit_iname(\"i\", threads, outer_tag=\"g.0\", inner_tag=\"l.0\")\nend\n";
    std::ofstream("scale.knl") << text;
    const Function f = load_text(text);
    EXPECT(load("scale.knl").schedules() == Strings{"blocks"} && load_text(text, "name", LoadOptions{.kernel = "scale", .schedule = "none"}).schedules().empty());
    EXPECT(is_refused([] { load(std::filesystem::path("scale.knl"), {.kernel = "absent"}); }));
    const TypeNames types = {{"T", "f32"}};
    EXPECT(has(f.compile({.types = types}), "__global__") && has(load_text("kernel k\narg y : i32[1]\ny[0] = 1\nend\n").compile(), "__global__"));
    for (const Emit emit : {Emit::Cuda, Emit::Ptx, Emit::Cubin, Emit::Kernel, Emit::C, Emit::Schedule})
        EXPECT(has(f.compile(CompileOptions{.types = types, .parameters = {{"n", std::int64_t{4}}}, .emit = emit, .arch = "sm_80"}), "scale"));

    std::vector<float> x = {1, 2}, y(2), z(2);
    const Tensor input = {.data = x.data(), .type = Type::F32, .shape = {2}, .strides = {1}, .memory = Memory::Host, .read_only = true};
    const Arguments all = {{"x", input}, {"y", Tensor{y.data(), Type::F32, {2}, {}, Memory::Host}}, {"factor", 3.0}};
    EXPECT(Tensor().memory == Memory::Device && f.resolve(all).size() == 2);
    const ResolvedArgument output = f.resolve({{"x", input}}, types).at(1);
    EXPECT(output.name == "y" && output.type == Type::F32 && output.shape == Shape{2});
    EXPECT(f.schedule_for(all) == "blocks" && f.schedule_for(all, types) == "blocks" && f.with_schedule("none").schedule_for(all, types, Device::Cpu) == "none");
    EXPECT(f.accepts(all) && f.accepts(all, types) && f.accepts(all, types, Device::Cuda) && f.warnings_for(all).empty() && f.warnings_for(all, types).empty());
    EXPECT(f.tile_sizes() == Shape{32} && f.with_knobs({{"threads", "64"}}).tile_sizes(types) == Shape{64});
    for (const Device device : {Device::Auto, Device::Emu, Device::Ref, Device::Cpu})
        EXPECT(y.assign(2, 0), f(all, LaunchOptions{.device = device, .stream = nullptr, .types = types}), y == std::vector<float>({3, 6}));
    EXPECT(y.assign(2, 0), f(all), y[1] == 6);

    const Plan plan = f.plan(all, {.device = Device::Cpu});
    EXPECT(y.assign(2, 0), plan.launch(), y[1] == 6 && f.plan(all).workspace_bytes() == 0);
    EXPECT(plan.launch({{"y", static_cast<void*>(z.data())}, {"factor", 4.0}}, nullptr, nullptr), z[1] == 8);
    const std::vector<Update> updates = {{.name = "factor", .value = 5.0}};
    EXPECT(plan.launch(std::span(updates), nullptr, nullptr), y[1] == 10);
    if (has_gpu()) unload_unused_kernels();

    EXPECT(has(explain(f), "scale"));
    for (const ExplainFormat format : {ExplainFormat::Text, ExplainFormat::Json, ExplainFormat::Html})
        EXPECT(has(explain(f, all, ExplainOptions{.types = types, .card = "a100", .format = format}), "scale"));

    std::int64_t extent = 1;
    const Tensor view = from_dlpack(DlpackFields{.data = x.data(), .byte_offset = 4, .device_type = 1, .type_code = 2, .bits = 32, .lanes = 1, .rank = 1, .shape = &extent, .strides = nullptr});
    EXPECT(view.data == &x[1] && view.type == Type::F32 && view.memory == Memory::Host);
    const DlTensor plain = {x.data(), {1}, 1, {2, 32, 1}, &extent, nullptr, 0};
    EXPECT(from_dlpack(plain).shape == Shape{1} && !from_dlpack(DlManaged{plain}).read_only && from_dlpack(DlVersioned{{1}, 1, plain}).read_only);
}

int main() try {
    loops();
    instructions_and_temporaries();
    staging();
    reductions_and_composition();
    inspection();
    calls();
    return failures == 0 ? 0 : 1;
} catch (const Error& error) {
    std::cerr << error.what();
    return 1;
}
