#pragma once

#include <polyc/function.h>

#include "options.h"

namespace polyc::cli {

void compile_command(const Function& function, const Options& options);
void run_command(const Function& function, const Options& options);
/// Whether every schedule passed.
bool check_command(const Function& function, const Options& options);
void explain_command(const Function& function, const Options& options);
void precompile_command(const Function& function, const Options& options);
void gradient_command(const Function& function, const Options& options);
void bench_command(const Function& function, const Options& options);
/// Whether no candidate gave a wrong result.
bool tune_command(const Function& function, const Options& options);
/// False if Clang has found errors in the C, and printed them.
bool import_command(const Options& options);
/// Returns the compiler's exit status.
int cc_command(const std::vector<std::string>& words);

}  // namespace polyc::cli
