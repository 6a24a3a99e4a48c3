#pragma once

#include <algorithm>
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

template <class Map>
std::vector<std::string> keys(const Map& map) {
    std::vector<std::string> names;
    names.reserve(map.size());
    for (const auto& entry : map) names.push_back(entry.first);
    return names;
}

template <class Range>
NameSet to_name_set(const Range& names) {
    return NameSet(std::begin(names), std::end(names));
}

}  // namespace polyc
