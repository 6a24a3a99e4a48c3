#pragma once

#include <algorithm>
#include <functional>
#include <iterator>
#include <set>
#include <string>
#include <vector>

namespace polyc {

using NameSet = std::set<std::string>;

template <class Range, class Item>
bool contains(const Range& items, const Item& item) {
    return std::find(std::begin(items), std::end(items), item) != std::end(items);
}

template <class Range, class Predicate>
bool any_of(const Range& items, Predicate predicate) {
    return std::any_of(std::begin(items), std::end(items), predicate);
}

template <class Range, class Predicate>
bool all_of(const Range& items, Predicate predicate) {
    return std::all_of(std::begin(items), std::end(items), predicate);
}

template <class Item, class Range>
void append(std::vector<Item>& items, const Range& more) {
    items.insert(items.end(), std::begin(more), std::end(more));
}

template <class Item>
void add_once(std::vector<Item>& items, const Item& item) {
    if (!contains(items, item)) items.push_back(item);
}

/// What a function or a member gives for each item, from the first to the last.
template <class Range, class Function>
auto mapped(Range&& items, Function function) {
    std::vector<std::decay_t<std::invoke_result_t<Function&, decltype(*std::begin(items))>>> results;
    results.reserve(std::size(items));
    for (auto& item : items) results.push_back(std::invoke(function, item));
    return results;
}

/// The items that pass a test, in their order.
template <class Container, class Predicate>
Container filtered(Container items, Predicate keeps) {
    std::erase_if(items, [&](const auto& item) { return !keeps(item); });
    return items;
}

template <class Map>
std::vector<std::string> keys(const Map& map) {
    return mapped(map, [](const auto& entry) -> std::string { return entry.first; });
}

template <class Range>
NameSet to_name_set(const Range& names) {
    return NameSet(std::begin(names), std::end(names));
}

}  // namespace polyc
