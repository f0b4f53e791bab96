#include "base/fields.h"

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

namespace brnn {
namespace {

using Json = nlohmann::json;

void expect(bool holds, std::string_view key, const char* kind) {
  if (!holds) fail_model("'", key, "' must hold ", kind);
}

int64_t as_integer(const Json& value, std::string_view key) {
  const bool too_large = value.is_number_unsigned() && value.get<uint64_t>() > std::numeric_limits<int64_t>::max();
  expect(value.is_number_integer() && !too_large, key, "integers");
  return value.get<int64_t>();
}

const std::string& as_string(const Json& value, std::string_view key) {
  expect(value.is_string(), key, "text");
  return value.get_ref<const std::string&>();
}

}  // namespace

Fields::Fields() : object_(std::make_shared<const Json>(Json::object())) {}

Fields Fields::parse(std::string_view json) {
  auto object = std::make_shared<const Json>(Json::parse(json, nullptr, /*allow_exceptions=*/false));
  if (!object->is_object()) fail_model("its header is not valid JSON");
  return Fields(std::move(object));
}

bool Fields::has(std::string_view key) const {
  const auto found = object_->find(key);
  return found != object_->end() && !found->is_null();
}

std::vector<std::string> Fields::keys() const {
  std::vector<std::string> keys;
  for (const auto& item : object_->items()) keys.push_back(item.key());
  return keys;
}

const Json& Fields::field(std::string_view key) const {
  if (!has(key)) fail_model("'", key, "' is missing");
  return *object_->find(key);
}

const Json& Fields::list(std::string_view key) const {
  const Json& value = field(key);
  expect(value.is_array(), key, "a list");
  return value;
}

Fields Fields::nested(const Json& value, std::string_view key) const {
  expect(value.is_object(), key, "objects");
  return Fields({object_, &value});
}

int64_t Fields::integer(std::string_view key) const { return as_integer(field(key), key); }

int64_t Fields::integer_in(std::string_view key, int64_t least, int64_t most) const {
  const int64_t value = integer(key);
  if (value < least || value > most) fail_model("'", key, "' is ", value, ", outside [", least, ", ", most, "]");
  return value;
}

float Fields::number(std::string_view key) const {
  const Json& value = field(key);
  expect(value.is_number(), key, "a number");
  constexpr double kLargest = std::numeric_limits<float>::max();
  return static_cast<float>(std::clamp(value.get<double>(), -kLargest, kLargest));
}

bool Fields::flag(std::string_view key) const {
  if (!has(key)) return false;
  return field(key).is_boolean() ? field(key).get<bool>() : integer_in(key, 0, 1) == 1;
}

const std::string& Fields::string(std::string_view key) const { return as_string(field(key), key); }

Fields Fields::child(std::string_view key) const { return nested(field(key), key); }

std::vector<int64_t> Fields::integers(std::string_view key) const {
  std::vector<int64_t> values;
  for (const Json& value : list(key)) values.push_back(as_integer(value, key));
  return values;
}

std::vector<int64_t> Fields::sizes(std::string_view key) const {
  std::vector<int64_t> values;
  for (const Json& value : list(key)) {
    values.push_back(value.is_number() ? std::max<int64_t>(as_integer(value, key), -1) : -1);
  }
  return values;
}

std::vector<std::string> Fields::strings(std::string_view key) const {
  std::vector<std::string> values;
  for (const Json& value : list(key)) values.push_back(as_string(value, key));
  return values;
}

std::vector<Fields> Fields::children(std::string_view key) const {
  std::vector<Fields> values;
  for (const Json& value : list(key)) values.push_back(nested(value, key));
  return values;
}

}  // namespace brnn
