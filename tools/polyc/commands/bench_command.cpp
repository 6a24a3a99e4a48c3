#include "commands/commands.h"
#include "files/output_files.h"
#include "performance/report.h"
#include "timed_call.h"

namespace polyc::cli {

using performance::duration;
using performance::Json;
using performance::with_unit;

void bench_command(const Function& function, const Options& options) {
    TimedCall call(function, options);
    const performance::Work& work = call.work;
    const auto [configuration, is_tuned] =
        performance::configuration_on_gpu(function, call.data.arguments(), call.data.types());
    const Plan plan = call.testbed.plan(function);
    const performance::Roofline roofline = performance::measure_roofline();
    const performance::Timing timing = call.testbed.time(plan);
    const double share = timing.median > 0 ? roofline.floor(work) / timing.median : 0;

    if (options.prints_json) {
        Json::Object report = {{"kernel", function.kernel().name()}, {"gpu", call.testbed.gpu().name}};
        append(report, performance::to_json(configuration));
        append(report, Json::Object{{"tuned", is_tuned},
                                    {"microseconds", timing.median},
                                    {"fastest_microseconds", timing.fastest},
                                    {"slowest_microseconds", timing.slowest},
                                    {"share_of_roofline", share},
                                    {"roofline", to_json(roofline, work)},
                                    {"work", to_json(work)}});
        return print(performance::json_report(report));
    }
    const auto rate = [&](double amount, std::string_view unit) {
        return with_unit({timing.median > 0 ? 1e6 * amount / timing.median : 0}, unit);
    };
    print(cat("{} [{}]{} on {}\n{}", function.kernel().name(), to_string(configuration), is_tuned ? ", as tuned," : "",
              call.testbed.gpu().name, describe(work)));
    print(cat("time       {} ({} to {}): {}, {}\n", duration(timing.median), duration(timing.fastest),
              duration(timing.slowest), rate(work.bytes_read().value + work.bytes_written().value, "B/s"),
              rate(work.flops(Type::F32).value + work.flops(Type::F64).value, "FLOP/s")));
    print(cat("card       copy {}, read {}, write {}, f32 {}, f64 {}\n", with_unit({roofline.copy}, "B/s"),
              with_unit({roofline.read}, "B/s"), with_unit({roofline.write}, "B/s"),
              with_unit({roofline.f32}, "FLOP/s"), with_unit({roofline.f64}, "FLOP/s")));
    print(cat("roofline   {}, bound by {}: this call reaches {:.0f}% of it\n", duration(roofline.floor(work)),
              roofline.bound(work), 100 * share));
}

}  // namespace polyc::cli
