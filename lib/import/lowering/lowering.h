#pragma once

// From C's tree to a `Program`. It runs through the code once, as an interpreter would, and keeps what it knows of
// each integer in terms of inames and parameters, so that `k = i * n + j; a[k]` is as good as `a[i * n + j]`.

#include "import/lowering/arithmetic.h"
#include "import/lowering/c_queries.h"

namespace polyc::import {

/// A C file, with its places as diagnostics want them.
struct CSource {
    explicit CSource(CTree parsed);
    Location locate(const CRange& range) const;

    CTree tree;
    Ids escaped;
    std::vector<std::shared_ptr<const Source>> files;
};

/// A scalar, an array, or a part of one. As a pointer, it is what is pointed to, and its last subscript can move.
struct Place {
    std::string name;
    std::vector<Expr> subscripts;
};

class Lowering {
  public:
    /// `region` is the function's body or a Region in it.
    Lowering(const CSource& source, const CFunction& function, const CNode& region);
    Program run();

  private:
    /// What a C variable stands for. A pointer that changes keeps its subscripts in the temporaries `offsets`.
    struct Binding {
        Place place;
        std::vector<std::string> offsets;
    };
    /// The function whose statements are being lowered.
    struct Frame {
        const CFunction* function = nullptr;
        std::string result;
        bool may_return = true;
        bool may_continue = false;
    };
    /// `counter += amount`, or `-=`.
    struct Increment {
        const CNode* node = nullptr;
        Id counter = no_id;
        const CNode* amount = nullptr;  ///< Null for 1.
        int sign = 1;
    };
    struct Header;
    using Nodes = std::vector<const CNode*>;
    using Values = std::map<std::string, Value>;

    // lower_arguments.cpp: the variables that are there before the region starts.
    void survey_surroundings();
    void bind_outer(Id id);
    void bind_outer_scalar(Id id);
    void bind_outer_array(Id id);
    HostValue host_value(Id id) const;
    bool can_import_initializer(Id id) const;
    std::vector<Expr> shape_of(const CVariable& variable);

    // lower_statements.cpp
    void sequence(Nodes statements);
    void statement(const CNode& node);
    void declare(const CNode& node);
    void initialize_array(const std::string& name, const CNode& list);
    void leave(const CNode& node);
    void branch(const Expr& condition, const CNode& node, const std::function<void(bool)>& lower_arm);
    Body collect(const Location& where, const std::function<void()>& lower);
    void emit(Statement statement);
    void store(const Place& place, const Value& value, const Location& where);
    Value hold(const std::string& like, const Value& value, const Location& where);

    // lower_loops.cpp
    void loop(const CNode& node);
    std::optional<Increment> as_increment(const CNode& node) const;
    Increment find_counter(const CNode& loop, Nodes& steps) const;
    Header start_loop(const CNode& node, const Increment& increment);
    void add_tests(Header& header, const CNode& condition, const CNode& increment);
    void add_test(Header& header, const CNode& test);
    Expr hold_bound(Header& header, std::string_view suffix, const Value& value);
    void check_ranges(const Header& header);
    std::vector<std::string> make_loops(Header& header);
    std::vector<std::pair<std::string, std::int64_t>> find_followers(const CNode& loop, const Nodes& steps, Id counter);
    Value index_value(const Expr& index, Type type) const;

    // lower_expressions.cpp
    Value value(const CNode& node);
    void discard(const CNode& node);
    Value read(const Place& place, const Location& where) const;
    Value assignment(const CNode& node);
    Value step(const CNode& node);
    Value logical(const CNode& node);
    Value choose(const Expr& condition, const CNode& node, const std::function<Value(bool)>& lower_arm);
    Value library_call(const CNode& node);
    std::optional<Value> inline_call(const CNode& node);

    // lower_pointers.cpp
    Binding& binding(const CNode& use);
    Place place(const CNode& node);
    Place cell(const CNode& node);
    Place pointer(const CNode& node);
    Place moved(Place pointer, const Value& distance, bool backward, const CNode& node);
    Place move_pointer(const CNode& node);
    void point(Id id, const Place& target, const CNode& node);
    std::vector<std::string> scalars_of(Id id) const;

    Location at(const CNode& node) const { return source_.locate(node.range); }
    const CNode& child(const CNode& node, std::size_t position) const { return tree_.child(node, position); }
    const CVariable& c_variable(Id id) const { return tree_.variables.at(id); }
    /// Refuses one that has an obstacle.
    const CVariable& usable_variable(Id id, const Location& use) const;

    const CSource& source_;
    const CTree& tree_;
    const CFunction& function_;
    const CNode& region_;
    Program program_;
    Arithmetic arithmetic_{program_};

    std::map<Id, Binding> bindings_;
    Values values_;    ///< Of the scalars of which more is known than their name.
    NameSet escaped_;  ///< The scalars that a pointer may change.
    Body* output_ = &program_.body;
    Frame frame_;
    std::vector<const CFunction*> callers_;
    const CNode* step_in_test_ = nullptr;  ///< The `i--` of `i-- > 0`, which the loop stands for.
    int depth_ = 0;
    std::size_t statement_count_ = 0;

    std::multiset<Id> assigned_inside_;
    Ids assigned_outside_;
    Ids used_outside_;
    std::map<Id, const CNode*> outer_declarations_;
    bool region_repeats_ = false;
    /// The scalars that outlive the region: each argument, and the variable that it gets its value from in the end.
    std::vector<std::pair<std::string, Id>> results_;
};

}  // namespace polyc::import
