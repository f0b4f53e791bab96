// The matrix, cell and window kernels, through their operators, against naive loops in float64.
#include <algorithm>
#include <cmath>

#include "support.h"

namespace brnn::test {
namespace {

using Doubles = std::vector<double>;

// For unit inputs, and weight rows of about unit length.
double tolerance(brnn_precision precision) {
  return precision == BRNN_FP32 ? 1e-5 : precision == BRNN_INT16 ? 3e-4 : 3e-2;
}

Array weights(const Sizes& shape) { return Array::random(shape, 1 / std::sqrt(static_cast<float>(shape.back()))); }

// The node's inputs are "x", then the constants.
void check_node(const char* op, const std::string& attrs, const Array& x, const std::vector<Array>& constants,
                const Doubles& want) {
  ModelText model{{{"x", "float32"}}, ""};
  std::string names = R"("x")";
  for (const Array& constant : constants) {
    const std::string name = text("c", model.constants.size());
    model.constants[name] = constant;
    names += text(",\"", name, "\"");
  }
  model.nodes = text(R"({"outputs": ["y"], "op": ")", op, R"(", "inputs": [)", names, R"(], "attrs": {)", attrs, "}}");
  CAPTURE(model.nodes);
  for (const brnn_precision precision : kPrecisions) {
    CAPTURE(precision);
    CHECK(worst_error(Model(model.file(), with(precision)).run({x}).y().floats, want) < tolerance(precision));
  }
}

template <class T>
double dot(const T* x, const Array& matrix, int64_t row) {
  const int64_t size = matrix.shape.back();
  double sum = 0;
  for (int64_t index = 0; index < size; ++index) sum += double{x[index]} * matrix.floats[row * size + index];
  return sum;
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

struct NaiveCell {
  int64_t gates;
  bool resets_first;
  Array w;
  Array r;
  Array bias;

  void step(int64_t direction, const float* x, Doubles& h, Doubles& c) const {
    const int64_t units = std::ssize(h);
    const Doubles before = h;
    const auto row = [&](int64_t gate, int64_t unit) { return (direction * gates + gate) * units + unit; };
    const auto fed = [&](int64_t gate, int64_t unit) {
      return dot(x, w, row(gate, unit)) + bias.floats[row(gate, unit)];
    };
    const auto sum = [&](int64_t gate, int64_t unit) {
      return fed(gate, unit) + dot(before.data(), r, row(gate, unit));
    };
    Doubles reset = before;
    for (int64_t unit = 0; resets_first && unit < units; ++unit) reset[unit] *= sigmoid(sum(1, unit));
    for (int64_t unit = 0; unit < units; ++unit) {
      if (gates == 1) {
        h[unit] = std::tanh(sum(0, unit));
      } else if (gates == 3) {
        const double recalled = dot(reset.data(), r, row(2, unit)) * (resets_first ? 1 : sigmoid(sum(1, unit)));
        h[unit] = std::lerp(std::tanh(fed(2, unit) + recalled), before[unit], sigmoid(sum(0, unit)));
      } else {
        c[unit] = sigmoid(sum(2, unit)) * c[unit] + sigmoid(sum(0, unit)) * std::tanh(sum(3, unit));
        h[unit] = sigmoid(sum(1, unit)) * std::tanh(c[unit]);
      }
    }
  }

  // From [T, B, I] to [T, 2, B, H].
  Doubles run(const Array& x) const {
    const int64_t steps = x.shape[0];
    const int64_t batch = x.shape[1];
    const int64_t units = r.shape[2];
    Doubles y(steps * 2 * batch * units);
    for (int64_t sweep = 0; sweep < 2 * batch; ++sweep) {
      Doubles h(units);
      Doubles c(units);
      for (int64_t done = 0; done < steps; ++done) {
        const int64_t time = sweep < batch ? done : steps - 1 - done;
        step(sweep / batch, &x.floats[(time * batch + sweep % batch) * x.shape[2]], h, c);
        std::ranges::copy(h, y.begin() + (time * 2 * batch + sweep) * units);
      }
    }
    return y;
  }
};

// A square window over one image, padded by half its side.
struct NaiveWindow {
  int64_t side;
  int64_t stride;

  std::string attrs() const {
    const int64_t pad = side / 2;
    return text(R"("kernel": [)", side, ",", side, R"(], "strides": [)", stride, ",", stride, R"(], "pads": [)", pad,
                ",", pad, ",", pad, ",", pad, "]");
  }

  // `output` is given the pixel under each tap, or null in the padding.
  Doubles slide(const Array& x, int64_t channels,
                const std::function<double(const std::vector<const float*>&, int64_t)>& output) const {
    Doubles y;
    for (int64_t row = 0; row < x.shape[1]; row += stride) {
      for (int64_t column = 0; column < x.shape[2]; column += stride) {
        std::vector<const float*> pixels;
        for (int64_t tap = 0; tap < side * side; ++tap) {
          const int64_t down = row + tap / side - side / 2;
          const int64_t across = column + tap % side - side / 2;
          const bool inside = down >= 0 && down < x.shape[1] && across >= 0 && across < x.shape[2];
          pixels.push_back(inside ? &x.floats[(down * x.shape[2] + across) * x.shape[3]] : nullptr);
        }
        for (int64_t channel = 0; channel < channels; ++channel) y.push_back(output(pixels, channel));
      }
    }
    return y;
  }
};

constexpr NaiveWindow kWindows[] = {{1, 1}, {3, 1}, {3, 2}, {5, 1}};

}  // namespace

TEST_SUITE_BEGIN("kernels");

TEST_CASE("dense layers match a naive product at odd sizes") {
  for (const int64_t rows : {1, 2, 3, 5, 7, 13, 29}) {
    for (const auto& [depth, columns] : {std::pair{1, 1}, {3, 17}, {16, 64}, {37, 7}, {67, 131}, {530, 33}}) {
      const Array x = Array::random({rows, depth});
      const Array w = weights({columns, depth});
      const Array bias = Array::random({columns});
      Doubles want;
      for (int64_t index = 0; index < rows * columns; ++index) {
        want.push_back(dot(&x.floats[index / columns * depth], w, index % columns) + bias.floats[index % columns]);
      }
      check_node("dense", "", x, {w, bias}, want);
    }
  }
}

TEST_CASE("integer products do not saturate on the largest operands") {
  // Equal operands all round the same way: each by up to half a step, of the 46,000 / sqrt(1024) that int16 gives it.
  constexpr double kRounding = 2 * 0.5 / 1400;
  const ModelText dense{{{"x", "float32"}},
                        R"({"op": "dense", "inputs": ["x", "w"], "outputs": ["y"]})",
                        {{"w", {{20, 1024}, Floats(20480, -0.125F)}}}};
  for (const brnn_precision precision : kPrecisions) {
    for (const float sign : {1.0F, -1.0F}) {
      const Array y = Model(dense.file(), with(precision)).run({{{3, 1024}, Floats(3072, sign)}}).y();
      CHECK(worst_error(y.floats, Doubles(60, -128 * sign)) < std::max(kRounding, tolerance(precision)));
    }
  }
}

TEST_CASE("recurrent layers match naive cells at odd sizes") {
  const std::pair<const char*, int64_t> cells[] = {{R"("lstm")", 4},
                                                   {R"("lstm", "clip": 1000)", 4},
                                                   {R"("rnn")", 1},
                                                   {R"("gru")", 3},
                                                   {R"("gru", "linear_before_reset": true)", 3}};
  for (const auto& [cell, gates] : cells) {
    const int wide = gates == 1 ? 323 : 197;  // enough to be cut into blocks
    for (const auto& [batch, units] :
         {std::pair{1, 1}, {1, 16}, {1, 67}, {1, 131}, {1, wide}, {2, wide}, {3, 9}, {7, 35}}) {
      const NaiveCell naive{gates, std::string_view(cell) == R"("gru")", weights({2, gates * units, 11}),
                            weights({2, gates * units, units}), Array::random({2, gates * units})};
      const Array x = Array::random({units == 131 ? 19 : 5, batch, 11});
      const std::string attrs = text(R"("direction": "bidirectional", "y_layout": "tdb", "cell": )", cell);
      check_node("recurrent", attrs, x, {naive.w, naive.r, naive.bias}, naive.run(x));
    }
  }
}

TEST_CASE("convolutions match a naive one") {
  struct Channels {
    int64_t groups, inputs, outputs;
  };
  for (const NaiveWindow& window : kWindows) {
    for (const Channels channels : {Channels{1, 1, 5}, {1, 3, 16}, {1, 33, 35}, {2, 5, 9}, {19, 1, 1}, {64, 1, 1}}) {
      const int64_t outputs = channels.groups * channels.outputs;
      const Array x = Array::random({1, 6, 13, channels.groups * channels.inputs});
      const Array w = weights({outputs, window.side * window.side * channels.inputs});
      const Doubles want = window.slide(x, outputs, [&](const std::vector<const float*>& pixels, int64_t output) {
        Floats patch;
        for (const float* pixel : pixels) {
          for (int64_t input = 0; input < channels.inputs; ++input) {
            patch.push_back(pixel ? pixel[output / channels.outputs * channels.inputs + input] : 0);
          }
        }
        return dot(patch.data(), w, output);
      });
      check_node("conv", text(window.attrs(), R"(, "groups": )", channels.groups), x, {w}, want);
    }
  }
}

TEST_CASE("pooling matches a naive one, and keeps a NaN") {
  for (const NaiveWindow& window : kWindows) {
    for (const int64_t channels : {1, 16, 37}) {
      Array x = Array::random({1, 6, 13, channels});
      x.floats[30 * channels] = NAN;
      for (const bool is_max : {true, false}) {
        const Doubles want = window.slide(x, channels, [&](std::vector<const float*> pixels, int64_t channel) {
          std::erase(pixels, nullptr);
          double sum = 0;
          double largest = -INFINITY;
          for (const float* pixel : pixels) {
            sum += pixel[channel];
            largest = std::max<double>(largest, pixel[channel]);
          }
          return is_max && !std::isnan(sum) ? largest : sum / static_cast<double>(pixels.size());
        });
        check_node("pool", text(window.attrs(), R"(, "fn": ")", is_max ? "max" : "average", "\""), x, {}, want);
      }
    }
  }
}

TEST_SUITE_END();

}  // namespace brnn::test
