#pragma once

// The places in a schema's JSON: which draft holds at each, and where its references lead.

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/json.h"
#include "engine/grammar/automata/rules.h"

namespace cria::grammar {

/// What `$schema` names. A schema that names none may use the keywords of any from 4 on.
enum class Draft : uint8_t { v3, v4, v6, v7, v2019, v2020, unnamed };

/// A schema, or an object or array on the way to one.
struct Place {
  JsonView value;
  const Place* parent = nullptr;
  std::string key;  ///< Its key or index in the parent.
  Draft draft = Draft::unnamed;
  const Place* resource = nullptr;  ///< The nearest with an id, itself included, or else the root.
  std::string uri;                  ///< If it is a resource.

  /// A member that is not null, if this is an object.
  [[nodiscard]] std::optional<JsonView> find(std::string_view name) const;
  /// Its JSON pointer, in quotes.
  [[nodiscard]] std::string pointer() const;
  [[noreturn]] void fail(std::string_view keyword, std::string_view problem) const;
};

class Places {
 public:
  /// Places are added to `places`, which starts empty, as they are first asked for.
  Places(Rules& rules, std::deque<Place>& places, JsonView root);

  [[nodiscard]] const Place& root() const { return places_.front(); }
  /// A member of an object or an item of an array, or null.
  const Place* child(const Place& parent, std::string_view key);
  /// The members of an object or the items of an array.
  std::vector<const Place*> children(const Place& parent);
  /// The target of `keyword`, which is `$ref`, `$dynamicRef` or `$recursiveRef`.
  const Place& resolve(const Place& referrer, std::string_view keyword);

 private:
  using Anchor = std::pair<const Place*, std::string>;  // a resource, and a name in it

  const Place& add(JsonView value, const Place* parent, std::string_view key);
  /// Finds the ids and anchors of the whole document, which few references need.
  void index();
  void index_below(const Place& schema);
  const Place* follow_pointer(const Place& resource, std::string_view pointer);
  const Place& outermost(const Place& referrer, std::string_view keyword, const Anchor& anchor);

  Rules& rules_;
  std::deque<Place>& places_;
  std::map<const boost::json::value*, const Place*> by_value_;
  std::map<std::string_view, const Place*> by_uri_;
  std::map<Anchor, const Place*> anchors_;
  /// By name and then by resource. `$recursiveAnchor` is one with no name.
  std::map<std::string, std::map<const Place*, const Place*>> dynamic_anchors_;
};

}  // namespace cria::grammar
