#include "graph/model_file.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>

#include "base/crc32.h"

namespace brnn {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kVersion = "1";
constexpr std::string_view kMetadata = "__metadata__";
constexpr std::string_view kChecksum = "__checksum__";
// safetensors' own limit.
constexpr uint64_t kMaxHeaderBytes = 100'000'000;

template <class T>
T read_number(std::span<const std::byte> bytes) {
  T number;
  std::memcpy(&number, bytes.data(), sizeof number);
  return number;
}

// Until the checksum is verified, a fault in the header is most likely damage.
template <class Read>
auto unless_damaged(const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    fail_model("it is damaged or not a .brnn file: ", error.what());
  }
}

std::span<const std::byte> data_of(const Fields& entry, std::span<const std::byte> data) {
  const std::vector<int64_t> offsets = unless_damaged([&] { return entry.integers("data_offsets"); });
  if (offsets.size() != 2 || offsets[0] < 0 || offsets[0] > offsets[1])
    fail_model("it is damaged: a tensor has impossible offsets");
  if (offsets[1] > std::ssize(data)) {
    fail_model("it is truncated: expected at least ", offsets[1], " bytes of tensors, got ", data.size());
  }
  return data.subspan(static_cast<size_t>(offsets[0]), static_cast<size_t>(offsets[1] - offsets[0]));
}

void verify_checksum(std::span<const std::byte> file, std::span<const std::byte> checksum) {
  if (checksum.size() != sizeof(uint32_t))
    fail_model("it is damaged: its checksum has ", checksum.size(), " bytes, not 4");
  const auto extra = std::to_address(file.end()) - std::to_address(checksum.end());
  if (extra != 0) fail_model("it is damaged: ", extra, " bytes follow its checksum");
#ifndef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
  if (crc32(file.first(file.size() - checksum.size())) != read_number<uint32_t>(checksum)) {
    fail_model("it is damaged: its checksum does not match its content");
  }
#endif
}

// As safetensors demands. Were tensors to overlap, a small file could fill any amount of memory with copies.
void verify_no_gap_or_overlap(const Fields& header, std::span<const std::byte> data) {
  std::vector<std::pair<const std::byte*, size_t>> parts;
  for (const std::string& name : header.keys()) {
    if (name == kMetadata) continue;
    const std::span<const std::byte> part = data_of(header.child(name), data);
    parts.emplace_back(part.data(), part.size());
  }
  std::ranges::sort(parts);
  const std::byte* end = data.data();
  for (const auto& [start, size] : parts) {
    if (start != end) fail_model("it is damaged: its tensors overlap or leave a gap at byte ", end - data.data());
    end += size;
  }
}

StoredTensor read_tensor(const std::string& name, const Fields& entry, std::span<const std::byte> data) {
  using Type = std::pair<DType, Precision>;
  const auto [dtype, precision] = entry.choice<Type>("dtype", {{"F32", {DType::float32, Precision::fp32}},
                                                               {"I16", {DType::float32, Precision::int16}},
                                                               {"I8", {DType::float32, Precision::int8}},
                                                               {"I64", {DType::int64, Precision::fp32}},
                                                               {"BOOL", {DType::boolean, Precision::fp32}}});
  const Shape shape(entry.integers("shape"));
  const std::span<const std::byte> values = data_of(entry, data);
  const int64_t expected = shape.checked_count() * (dtype == DType::float32 ? size_of(precision) : size_of(dtype));
  if (std::ssize(values) != expected)
    fail_model("tensor '", name, "' of shape ", shape, " has ", values.size(), " bytes, not ", expected);
  return {dtype, precision, shape, values.data()};
}

}  // namespace

ModelFile::ModelFile(std::span<const std::byte> bytes) : size_(std::ssize(bytes)) {
  constexpr size_t kLengthBytes = sizeof(uint64_t);
  if (bytes.size() <= kLengthBytes) fail_model("it is truncated: expected a header, got only ", bytes.size(), " bytes");
  const auto header_size = read_number<uint64_t>(bytes);
  if (header_size > kMaxHeaderBytes || bytes[kLengthBytes] != std::byte{'{'}) {
    fail_model("it is damaged or not a .brnn file: expected a safetensors header");
  }
  if (header_size > bytes.size() - kLengthBytes) {
    fail_model("it is truncated: expected a header of ", header_size, " bytes, got ", bytes.size() - kLengthBytes);
  }
  const std::string_view json(reinterpret_cast<const char*>(bytes.data()) + kLengthBytes, header_size);
  const Fields header = unless_damaged([&] { return Fields::parse(json); });
  const std::span<const std::byte> data = bytes.subspan(kLengthBytes + header_size);

  const std::string version = unless_damaged([&] {
    metadata_ = header.child(kMetadata);
    if (metadata_.string("format") != "brnn") fail_model("its format is not 'brnn'");
    return metadata_.string("version");
  });
  // Before the checksum, which a later version may define otherwise.
  if (version != kVersion) {
    fail_model("it has format version ", version, ", and this runtime reads only version ", kVersion,
               ": the file is newer than the runtime (upgrade brnn_rt), or damaged");
  }
  verify_checksum(bytes, data_of(unless_damaged([&] { return header.child(kChecksum); }), data));
  verify_no_gap_or_overlap(header, data);
  checksum_ = read_number<uint32_t>(bytes.last(sizeof checksum_));

  for (const std::string& name : header.keys()) {
    if (name != kMetadata && name != kChecksum) tensors_.emplace(name, read_tensor(name, header.child(name), data));
  }
  for (auto& [name, tensor] : tensors_) {
    if (tensor.precision == Precision::fp32) continue;
    const StoredTensor* scales = find(name + ".scale");
    const int64_t rows = tensor.shape.count(0, tensor.shape.rank() - 1);
    if (!scales || scales->dtype != DType::float32 || scales->precision != Precision::fp32 ||
        scales->shape.count() != rows) {
      fail_model("quantised tensor '", name, "' lacks its ", rows, " float scales");
    }
    tensor.scales = scales->values;
  }
}

const StoredTensor* ModelFile::find(const std::string& name) const {
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? nullptr : &found->second;
}

Tensor read_file(const std::string& path) {
  std::error_code error;
  const auto size = static_cast<int64_t>(std::filesystem::file_size(path, error));
  if (error) fail_model(error.message());
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rb"), std::fclose);
  if (!file) fail_model(std::generic_category().message(errno));
  Buffer bytes = Arena(size).take(size);
  const auto count = static_cast<int64_t>(std::fread(bytes.data(), 1, static_cast<size_t>(size), file.get()));
  return {DType::boolean, {count}, std::move(bytes)};
}

}  // namespace brnn
