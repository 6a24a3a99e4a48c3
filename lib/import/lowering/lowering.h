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
    /// Scalars that are outputs if they outlive a region, even one that only reads them.
    Ids passed_back;
    std::vector<std::shared_ptr<const Source>> files;
};

/// A scalar, an array, or a part of one. As a pointer, it is what is pointed to, and its last subscript can move.
/// A null pointer has no name.
struct Place {
    std::string name;
    std::vector<Expr> subscripts;
    /// Where a cast has cut the array's last axis into rows, the extents of one.
    std::vector<Expr> rows;
};

class Lowering {
  public:
    /// `region` is the function's body or a Region in it.
    Lowering(const CSource& source, const CFunction& function, const CNode& region);
    Program run();

  private:
    /// What a C variable stands for. A pointer is the temporaries `which`, a position in `targets_`, and `offsets`.
    struct Binding {
        Place place;
        std::string which;
        std::vector<std::string> offsets;
        std::vector<std::int64_t> candidates;   ///< All that `which` has been.
        std::optional<std::vector<Expr>> rows;  ///< Their extents stay, even if the variables that gave them change.
    };
    /// The jumps out of a loop. While it runs, `flag` is 0, and after one it is 1 more than that one's position.
    struct Exits {
        std::string flag;
        std::vector<const CNode*> jumps;
        bool is_loop = true;  ///< Else it is any statement with several ways through it.
    };
    /// The function whose statements are being lowered.
    struct Frame {
        const CFunction* function = nullptr;
        std::string result;
        Ids declared;  ///< A declaration that is lowered on several paths has the same temporary on all.
    };
    /// `counter += amount`, or `-=`.
    struct Increment {
        const CNode* node = nullptr;
        Id counter = no_id;
        const CNode* amount = nullptr;  ///< Null for 1.
        int sign = 1;
    };
    /// Thrown where a loop's number of turns is not known when it starts.
    struct NotCounted {};
    struct Header;
    using Nodes = std::vector<const CNode*>;
    using Values = std::map<std::string, Value>;
    /// What a trial changes that the real run must not see.
    struct Snapshot {
        Values values;
        Set known;
        Set loops;
        Set context;
        std::vector<Set> assumptions;
        Body* output;
        std::size_t output_size;
        Frame frame;
        Exits* exits;
        std::vector<const CFunction*> callers;
        const CNode* step_in_test;
        int depth;
        int open_splits;
        std::size_t copies;
        std::size_t statement_count;
    };

    // lower_arguments.cpp: the variables that are there before the region starts.
    void survey_surroundings();
    void bind_outer(Id id);
    void bind_outer_scalar(Id id);
    void bind_outer_array(Id id);
    HostValue host_value(Id id);
    bool can_import_initializer(Id id) const;
    bool import_initializer(Id id);
    std::vector<Expr> shape_of(const CVariable& variable);
    Expr extent_of(const CNode& node);
    void give_results();

    // lower_statements.cpp
    void sequence(Nodes statements);
    Nodes take_skippable(const CNode& node, Nodes& pending) const;
    void jump(const CNode& node, Nodes& pending);
    void fork(const CNode& node, const Nodes& rest);
    void conditional(const CNode& node, const Nodes& rest);
    void follow_exits(const Exits& exits, std::size_t first, const Nodes& rest);
    bool is_left_to_c(const CNode& arm) const;
    void declare(const CNode& node, bool is_skipped = false);
    void initialize_array(const std::string& name, const CNode& list);
    void branch(const Expr& test, const CNode& node, const std::function<void(bool)>& lower_arm);
    Body collect(const Location& where, const std::function<void()>& lower);
    void emit(Statement statement);
    void store(const Place& place, const Value& value, const Location& where);
    Value hold(const std::string& like, const Value& value, const Location& where);
    Snapshot snapshot() const;
    void restore(Snapshot earlier);

    // lower_loop_headers.cpp: how many turns a loop takes.
    std::optional<Increment> as_increment(const CNode& node) const;
    Increment find_counter(const CNode& loop, Nodes& steps);
    Header start_loop(const CNode& node, const Increment& increment);
    void add_tests(Header& header, const CNode& condition, const CNode& increment);
    void add_test(Header& header, const CNode& test);
    Expr hold_bound(Header& header, std::string_view suffix, const Value& value);
    void check_ranges(const Header& header);
    std::vector<Expr> divided_factors(const Header& header, const CNode& loop) const;
    std::vector<std::string> make_loops(Header& header, const CNode& loop);
    Value index_value(const Expr& index, Type type) const;
    Expr index_condition(const Expr& condition);

    // lower_loops.cpp
    Exits loop(const CNode& node);
    Exits counted_loop(const CNode& node);
    Exits uncounted_loop(const CNode& node);
    Body turn(const CNode& loop, Exits& exits, const Nodes& tests, const Nodes& statements, const Values& start);
    void leave_loop(const CNode& jump);
    void forget_changes(const CNode& loop);
    void repeat(const std::string& like, const Value& count, const CNode& node,
                const std::function<void(const Value&)>& lower_turn);

    // lower_inductions.cpp: what a turn leaves for the next.
    /// The value of each scalar after a number of turns.
    using Progress = std::map<std::string, std::function<Value(const Expr&)>>;
    using Turn = std::function<Body(const Values&)>;
    std::vector<Id> carried_by(const CNode& loop) const;
    std::optional<Values> try_turn(const Turn& lower_turn, const Values& start);
    Progress find_progress(const CNode& loop, const Header& header, const Values& before, const Turn& lower_turn);
    std::vector<Values> find_cycle(const CNode& loop, const Values& before, const Turn& lower_turn);
    Body settled_turn(const CNode& loop, const std::function<Body()>& lower_turn);
    Value in_phase(const std::vector<Value>& cycle, const Expr& turns);

    // lower_expressions.cpp
    Value value(const CNode& node);
    void discard(const CNode& node);
    Value read(const Place& place, const Location& where) const;
    Value assignment(const CNode& node);
    Value step(const CNode& node);
    Value logical(const CNode& node);
    Value choose(const Expr& test, const CNode& node, const std::function<Value(bool)>& lower_arm);
    Value library_call(const CNode& node);
    std::optional<Value> inline_call(const CNode& node);

    // lower_pointers.cpp
    Binding& binding(const CNode& use);
    std::optional<std::int64_t> target_of(const Binding& pointer) const;
    void with_targets(const CNode& mentions, const std::function<void()>& lower);
    Place place(const CNode& node);
    Place cell(const CNode& node);
    Place pinned(Place place, const CNode& node);
    Place pointer(const CNode& node);
    Place pointed_to(const Binding& pointer, const CNode& node);
    Place moved(Place pointer, const Value& distance, bool backward, const CNode& node);
    Place reshaped(Place pointer, Type type, const std::vector<Expr>& rows, const CNode& node);
    void move_pointer(const CNode& node);
    void assign_pointer(Binding& bound, Id id, const CNode& source);
    void point(Binding& bound, Id id, Place target, const CNode& node);
    std::pair<Value, Value> operands(const CNode& node);
    std::vector<std::string> scalars_of(Id id) const;

    // lower_memory.cpp: <string.h> and <stdlib.h>.
    bool call_on_memory(const CNode& node);
    Value cells_in(const Value& bytes, Type type, const CNode& node);
    Place first_cell(const CNode& address);
    void fill(const Place& first, const Value& count, const Value& filling, const CNode& node);
    void copy(const Place& to, const Place& from, const Value& count, const CNode& node);
    Place allocate(const CNode& call, Type type);

    // lower_results.cpp
    void leave_pointers();
    void require_unshared(Id pointer);
    std::string in_c(const Expr& index, HostValue& host) const;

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
    int depth_ = 0;
    Arithmetic arithmetic_{program_, depth_};

    std::map<Id, Binding> bindings_;
    std::vector<Place> targets_;  ///< What pointers point into. Only the number of subscripts counts.
    Values values_;               ///< Of the scalars of which more is known than their name.
    NameSet escaped_;             ///< The scalars that a pointer may change.
    NameSet constants_;           ///< Those that keep the value that they are declared with.
    std::vector<std::string> allocations_;
    std::vector<std::string> late_offsets_;  ///< For arrays of more axes than their pointer was first in.
    Body* output_ = &program_.body;
    Frame frame_;
    Exits* exits_ = nullptr;  ///< Of the innermost loop of this frame.
    bool has_left_ = false;   ///< The path has jumped out of that loop.
    std::vector<const CFunction*> callers_;
    const CNode* step_in_test_ = nullptr;  ///< The `i--` of `i-- > 0`, which the loop stands for.
    int open_splits_ = 0;                  ///< How many arms around this are for one of a pointer's targets.
    std::size_t copies_ = 1;               ///< How often the current statement is lowered for the jumps before it.
    std::size_t statement_count_ = 0;

    std::multiset<Id> assigned_inside_;
    Ids declared_inside_;
    Ids addressed_inside_;
    Ids assigned_outside_;
    /// To the region, a pointer to one of these is another argument, which a launch checks for overlap.
    Ids addressed_outside_;
    Ids used_outside_;
    std::map<Id, const CNode*> outer_declarations_;
    bool region_repeats_ = false;
    /// The scalars that outlive the region: each argument, and the variable that it gets its value from in the end.
    std::vector<std::pair<std::string, Id>> results_;
    Ids lasting_pointers_;  ///< Those that the region changes and that outlive it.
};

/// A loop of .knl counts up by one. Where C's does too, the iname is its counter. Else it counts the iterations.
struct Lowering::Header {
    Location where;
    std::string scalar;  ///< The temporary that C's counter is.
    Expr iname;
    Expr first;                ///< Of the iname.
    Expr start;                ///< Of the counter.
    Expr stride;               ///< Of the counter.
    Expr counter;              ///< As the body sees it.
    Expr tested;               ///< As the condition sees it.
    std::vector<Expr> limits;  ///< The iname's upper bounds, as comparisons.
    std::vector<Expr> ends;    ///< For each of them, the first value that it rules out.
    std::vector<Expr> provided;
    NameSet bounds_read;  ///< What the body must not change.
    Nodes other_tests;    ///< The parts of the condition that are no bounds.
};

}  // namespace polyc::import
