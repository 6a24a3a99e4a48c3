#pragma once

#include <polyc/function.h>

#include <string>

namespace polyc {

enum class ExplainFormat {
    Text,  ///< For people to read. Its form may change.
    Json,  ///< One object, to which later releases may add members.
    Html,  ///< One page that needs no other file.
};

struct ExplainOptions {
    TypeNames types;            ///< As in `CompileOptions`.
    std::string card = "h200";  ///< Or "h100", "a100", "rtx4090" or "t4".
    ExplainFormat format = ExplainFormat::Text;
};

/// Predicts how a call would use a GPU, and says what to try where it would be slow. It needs no GPU and runs nothing.
/// Any argument may be left out: arrays are then dense and aligned, and the report says which sizes it assumed.
/// The tensors' data is not looked at.
POLYC_API std::string explain(const Function& function, const Arguments& arguments = {},
                              const ExplainOptions& options = {});

}  // namespace polyc
