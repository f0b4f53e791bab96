#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"

namespace brnn {

// A JSON object of the model file, read with checks: a missing or mistyped field is a model error that names it.
// A null field counts as absent.
class Fields {
 public:
  // An object with no fields.
  Fields();
  static Fields parse(std::string_view json);

  bool has(std::string_view key) const;
  std::vector<std::string> keys() const;

  int64_t integer(std::string_view key) const;
  int64_t integer(std::string_view key, int64_t fallback) const { return has(key) ? integer(key) : fallback; }
  int64_t integer_in(std::string_view key, int64_t least, int64_t most) const;
  float number(std::string_view key) const;
  float number(std::string_view key, float fallback) const { return has(key) ? number(key) : fallback; }
  // true, false, 1 or 0; false if absent.
  bool flag(std::string_view key) const;
  const std::string& string(std::string_view key) const;
  Fields child(std::string_view key) const;

  std::vector<int64_t> integers(std::string_view key) const;
  // A declared shape: -1 for an entry that is not a size.
  std::vector<int64_t> sizes(std::string_view key) const;
  std::vector<std::string> strings(std::string_view key) const;
  std::vector<Fields> children(std::string_view key) const;

  // The value that a string field names.
  template <class Value>
  Value choice(std::string_view key, std::initializer_list<std::pair<std::string_view, Value>> options) const {
    const std::string& name = string(key);
    for (const auto& [option, value] : options) {
      if (option == name) return value;
    }
    fail_model("'", key, "' cannot be '", name, "'");
  }

 private:
  explicit Fields(std::shared_ptr<const nlohmann::json> object) : object_(std::move(object)) {}
  const nlohmann::json& field(std::string_view key) const;
  const nlohmann::json& list(std::string_view key) const;
  Fields nested(const nlohmann::json& value, std::string_view key) const;

  std::shared_ptr<const nlohmann::json> object_;
};

}  // namespace brnn
