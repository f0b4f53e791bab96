#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace brnn {

enum class Fault : uint8_t { model, input, memory, interrupted };

class Error : public std::runtime_error {
 public:
  static constexpr int kNoOperand = -1;

  Error(Fault fault, const std::string& message, int operand = kNoOperand)
      : std::runtime_error(message), fault_(fault), operand_(operand) {}

  Fault fault() const { return fault_; }
  // The node's input that is to blame. The executor traces it back to the model's inputs.
  int operand() const { return operand_; }

 private:
  Fault fault_;
  int operand_;
};

// Other types join messages through an overload of their own.
inline std::string to_text(std::string_view text) { return std::string(text); }

template <class Number>
  requires std::is_arithmetic_v<Number>
std::string to_text(Number number) {
  return std::to_string(number);
}

template <class... Parts>
std::string text(const Parts&... parts) {
  std::string joined;
  (joined.append(to_text(parts)), ...);
  return joined;
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail_model(const Parts&... parts) {
  throw Error(Fault::model, text(parts...));
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail_input(const Parts&... parts) {
  throw Error(Fault::input, text(parts...));
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail_operand(size_t operand, const Parts&... parts) {
  throw Error(Fault::input, text(parts...), static_cast<int>(operand));
}

}  // namespace brnn
