#pragma once

#include <variant>

namespace polyc::ir {

/// The facts that only one kind of variable or instruction has. It holds those of one kind at most.
template <class... Kinds>
class Payload {
  public:
    Payload() = default;
    template <class Kind>
    Payload(Kind facts) : facts_(std::move(facts)) {}

    /// The defaults if it holds no such facts, so a pass can ask without testing the kind first.
    template <class Kind>
    const Kind& read() const {
        static const Kind defaults;
        return holds<Kind>() ? *std::get_if<Kind>(&facts_) : defaults;
    }
    /// Starts from the defaults if it holds no such facts.
    template <class Kind>
    Kind& edit() {
        return holds<Kind>() ? *std::get_if<Kind>(&facts_) : facts_.template emplace<Kind>();
    }
    template <class Kind>
    bool holds() const {
        return std::holds_alternative<Kind>(facts_);
    }

  private:
    std::variant<std::monostate, Kinds...> facts_;
};

}  // namespace polyc::ir
