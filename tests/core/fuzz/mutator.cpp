// libFuzzer's entry points. Changing bytes at random seldom leaves JSON within JSON valid, so most mutations edit the
// parsed file.
#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <random>
#include <string>
#include <vector>

#include "target.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace {

using Json = nlohmann::json;

constexpr int64_t kAwkward[] = {0,
                                1,
                                -1,
                                2,
                                -2,
                                3,
                                7,
                                8,
                                9,
                                17,
                                64,
                                1000,
                                1 << 20,
                                INT32_MAX,
                                INT32_MIN,
                                int64_t{1} << 40,
                                int64_t{1} << 48,
                                INT64_MAX,
                                INT64_MIN};

// A file as one tree: {"program": ..., "tensors": {name: {"dtype", "shape", "bytes"}}}.
Json unpack(std::string_view file) {
  uint64_t length = 0;
  file.copy(reinterpret_cast<char*>(&length), sizeof length);
  Json tensors = Json::parse(file.substr(sizeof length, length));
  const Json program = Json::parse(tensors.at("__metadata__").at("program").get<std::string>());
  tensors.erase("__metadata__");
  tensors.erase("__checksum__");
  for (Json& tensor : tensors) {
    const size_t first = tensor.at("data_offsets").at(0);
    const size_t last = tensor.at("data_offsets").at(1);
    const std::string_view bytes = file.substr(sizeof length + length).substr(first, last - first);
    tensor["bytes"] = Json::binary({bytes.begin(), bytes.end()});
    tensor.erase("data_offsets");
  }
  return {{"program", program}, {"tensors", tensors}};
}

// Each tensor's bytes are repeated or cut to fit its shape.
std::string pack(const Json& tree, uint32_t choices, size_t max_size) {
  Json header = tree.at("tensors");
  std::string data;
  for (Json& tensor : header) {
    const Json& dtype = tensor.at("dtype");
    size_t size = dtype == "I64" ? 8 : dtype == "F32" ? 4 : dtype == "I16" ? 2 : 1;
    for (const size_t axis : tensor.at("shape")) size *= axis;
    if (size > max_size) throw std::length_error("too large");
    const std::vector<uint8_t> bytes = tensor.at("bytes").get_binary();
    tensor.erase("bytes");
    tensor["data_offsets"] = {data.size(), data.size() + size};
    for (size_t index = 0; index < size; ++index)
      data += static_cast<char>(bytes.empty() ? 0 : bytes[index % bytes.size()]);
  }
  header["__metadata__"] = {{"format", "brnn"}, {"version", "1"}, {"program", tree.at("program").dump()}};
  header["__checksum__"] = {{"dtype", "U8"}, {"shape", {4}}, {"data_offsets", {data.size(), data.size() + 4}}};
  const std::string json = header.dump();
  const uint64_t length = json.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + json + data +
         std::string(reinterpret_cast<const char*>(&choices), sizeof choices);
}

class Editor {
 public:
  explicit Editor(unsigned seed) : random_(seed) {}

  size_t below(size_t count) { return random_() % count; }

  // Changes one value of `tree`. Replacements come from `donor`, from under the same key.
  void edit(Json& tree, Json& donor, bool must_borrow) {
    const std::vector<Place> places = places_in(tree);
    const auto [key, chosen] = places[below(places.size())];
    Json& value = *chosen;
    if (must_borrow || value.is_string() || below(8) == 0) return borrow(value, key, donor);
    if (value.is_number_integer()) {
      value = changed(value.get<int64_t>());
    } else if (value.is_boolean()) {
      value = !value.get<bool>();
    } else if (value.is_binary()) {
      edit_bytes(value.get_binary());
    } else if (value.is_structured() && !value.empty()) {
      const auto item = std::next(value.begin(), static_cast<ptrdiff_t>(below(value.size())));
      if (value.is_array() && below(2) == 0) {
        value.push_back(Json(*item));
      } else {
        value.erase(item);
      }
    } else {
      value = changed(0);
    }
  }

 private:
  using Place = std::pair<std::string, Json*>;

  static std::vector<Place> places_in(Json& tree) {
    std::vector<Place> places{{"", &tree}};
    for (size_t next = 0; next < places.size(); ++next) {
      const auto [key, value] = places[next];
      if (!value->is_structured()) continue;
      for (const auto& item : value->items())
        places.emplace_back(value->is_array() ? key + "[]" : item.key(), &item.value());
    }
    return places;
  }

  void borrow(Json& value, const std::string& key, Json& donor) {
    std::vector<Place> places = places_in(donor);
    std::erase_if(places, [&](const Place& place) { return place.first != key; });
    const Json borrowed = places.empty() || below(16) == 0 ? Json("") : *places[below(places.size())].second;
    if (value.is_object() && borrowed.is_object() && below(2) == 0) return value.update(borrowed);
    value = borrowed;
  }

  int64_t changed(int64_t value) {
    if (below(2) == 0) return kAwkward[below(std::size(kAwkward))];
    return static_cast<int64_t>(static_cast<uint64_t>(value) + below(5) - 2);
  }

  void edit_bytes(std::vector<uint8_t>& bytes) {
    int64_t word = 0;
    if (bytes.size() < sizeof word) bytes.resize(sizeof word);
    uint8_t* place = bytes.data() + below(bytes.size() / sizeof word) * sizeof word;
    std::memcpy(&word, place, sizeof word);
    word = changed(word);
    std::memcpy(place, &word, sizeof word);
  }

  std::minstd_rand random_;
};

std::string_view as_text(const uint8_t* data, size_t size) { return {reinterpret_cast<const char*>(data), size}; }

// The size of the edited file in `out`, or 0 if the edit left no file.
size_t rewrite(std::string_view file, std::string_view other, uint8_t* out, size_t max_size, unsigned seed) {
  try {
    Editor editor(seed);
    Json tree = unpack(file);
    Json donor = other.empty() ? tree : unpack(other);
    editor.edit(tree, donor, !other.empty());
    const auto choices =
        editor.below(4) == 0 ? static_cast<uint32_t>(editor.below(UINT32_MAX)) : brnn::test::choices_of(file);
    const std::string edited = pack(tree, choices, max_size);
    return edited.size() > max_size ? 0 : edited.copy(reinterpret_cast<char*>(out), edited.size());
  } catch (const std::exception&) {
    return 0;
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  brnn::test::exercise(as_text(data, size), brnn::test::choices_of(as_text(data, size)));
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  const size_t edited = seed % 10 == 0 ? 0 : rewrite(as_text(data, size), {}, data, max_size, seed);
  return edited > 0 ? edited : LLVMFuzzerMutate(data, size, max_size);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* data, size_t size, const uint8_t* other, size_t other_size,
                                            uint8_t* out, size_t max_size, unsigned seed) {
  return rewrite(as_text(data, size), as_text(other, other_size), out, max_size, seed);
}
