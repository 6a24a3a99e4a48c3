#pragma once

// SVG for the page, whose style sheet gives it its colours.

#include "explain/explanation.h"
#include "explain/reports/domain_window.h"

namespace polyc::explanation {

/// Safe as the text of an element, and as an attribute in quotes.
std::string escaped(std::string_view text);

/// What the pictures' arrows refer to. It stands once in the page.
std::string shared_definitions();

std::string domain_picture(const DomainWindow& window);
std::string graph_picture(const std::vector<InstructionReport>& instructions);
std::string roofline_picture(const Explanation& explanation);

}  // namespace polyc::explanation
