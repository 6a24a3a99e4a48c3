#pragma once

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "support/text.h"

namespace polyc::cli {

/// One line on standard error that is drawn over, if that is a terminal. It is wiped at the end.
class ProgressBar {
  public:
    ProgressBar() = default;
    ~ProgressBar() { draw(""); }
    ProgressBar(const ProgressBar&) = delete;
    ProgressBar& operator=(const ProgressBar&) = delete;

    void show(double fraction, const std::string& text) {
        constexpr std::size_t width = 24;
        const auto done = static_cast<std::size_t>(std::clamp(fraction, 0.0, 1.0) * width);
        draw(cat("[{}{}] {}", std::string(done, '#'), std::string(width - done, '.'), text));
    }

  private:
    void draw(std::string_view line) {
        if (isatty(STDERR_FILENO) != 1) return;
        // A line that wraps could not be drawn over.
        winsize window = {};
        if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0)
            line = line.substr(0, window.ws_col - 1);
        const int length = static_cast<int>(line.size());
        std::fprintf(stderr, "\r%-*.*s\r", drawn_, length, line.data());
        drawn_ = length;
    }

    int drawn_ = 0;
};

}  // namespace polyc::cli
