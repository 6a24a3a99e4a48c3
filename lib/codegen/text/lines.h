#pragma once

#include "support/text.h"

namespace polyc::codegen {

/// Indented text, as the printers of statements write it.
class LinePrinter {
  protected:
    void line(const std::string& text) { text_ += cat("{:{}}{}\n", "", text.empty() ? 0 : 4 * depth_, text); }

    /// Wraps a list, with the later lines indented.
    void wrapped(const std::string& opening, const std::vector<std::string>& items, const std::string& closing) {
        constexpr std::size_t line_width = 120;
        std::string current = opening;
        for (std::size_t i = 0; i < items.size(); ++i) {
            const std::string item = items[i] + (i + 1 < items.size() ? "," : "");
            if (i > 0 && 4 * depth_ + current.size() + item.size() + closing.size() >= line_width) {
                line(current);
                current = "        " + item;
            } else {
                current += (i > 0 ? " " : "") + item;
            }
        }
        line(current + closing);
    }

    std::string text_;
    std::size_t depth_ = 0;
};

}  // namespace polyc::codegen
