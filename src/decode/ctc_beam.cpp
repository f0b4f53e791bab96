// Prefix beam search. It prunes nothing that could have entered the beam.
#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "base/error.h"
#include "decode/ctc.h"

namespace brnn::decode {
namespace {

constexpr double kNever = -std::numeric_limits<double>::infinity();
constexpr int64_t kMaxBeamWidth = 1 << 16;
constexpr size_t kNone = std::numeric_limits<size_t>::max();

// Most classes of a large alphabet are far too unlikely, and are passed over a vectorised block at a time.
constexpr int64_t kBlock = 32;

bool has_score_above(const float* scores, float floor) {
  int count = 0;
  for (int64_t index = 0; index < kBlock; ++index) count += scores[index] > floor;
  return count > 0;
}

double log_add(double a, double b) {
  const auto [low, high] = std::minmax(a, b);
  // Past this gap the lower one is below a double's last digit.
  constexpr double kNegligible = -37;
  return low == kNever || low - high < kNegligible ? high : high + std::log1p(std::exp(low - high));
}

// The alignments of a prefix that end in one way.
struct Paths {
  double total = kNever;
  double best = kNever;
  size_t trail = kNone;  // the last symbol of the best

  Paths times(double log_probability) const { return {total + log_probability, best + log_probability, trail}; }
  Paths plus(const Paths& other) const {
    return {log_add(total, other.total), std::max(best, other.best), other.best > best ? other.trail : trail};
  }
};

struct Entry {
  size_t prefix;  // kNone for one that has just been extended
  size_t parent;
  int64_t id;
  Paths blank;
  Paths symbol;
  Paths all;
  bool starts_symbol;  // the best of `symbol` starts it at this frame, and has yet to note so in its trail

  // A repeat is a new symbol only after a blank.
  const Paths& before(int64_t next_id) const { return next_id == id ? blank : all; }
};

bool is_likelier(const Entry& a, const Entry& b) { return a.all.total > b.all.total; }

class BeamSearch {
 public:
  BeamSearch(Frames& frames, size_t width) : frames_(frames), width_(width) {
    const Paths start{0, 0, kNone};
    beam_.push_back({0, kNone, frames.blank(), start, {}, start, false});
    places_.push_back(0);
  }

  void advance(int64_t index) {
    const Frame frame = frames_.read(index);
    next_.clear();
    extended_.clear();
    continue_prefixes(frame);
    extend_prefixes(frame);
    std::ranges::sort_heap(next_, is_likelier);
    for (const Entry& entry : beam_) places_[entry.prefix] = kNone;
    beam_.swap(next_);
    for (size_t place = 0; place < beam_.size(); ++place) settle(place, frame, index);
  }

  std::vector<Hypothesis> best(size_t count) const {
    std::vector<Hypothesis> results(std::min(count, beam_.size()));
    for (size_t place = 0; place < results.size(); ++place) {
      results[place].log_probability = beam_[place].all.total;
      for (size_t trail = beam_[place].all.trail; trail != kNone; trail = trails_[trail].second) {
        results[place].symbols.push_back(trails_[trail].first);
      }
      std::ranges::reverse(results[place].symbols);
    }
    return results;
  }

 private:
  // What a candidate has to beat.
  double threshold() const { return next_.size() < width_ ? kNever : next_.front().all.total; }

  void offer(const Entry& entry) {
    if (entry.all.total <= threshold()) return;
    if (next_.size() == width_) {
      std::ranges::pop_heap(next_, is_likelier);
      next_.pop_back();
    }
    next_.push_back(entry);
    std::ranges::push_heap(next_, is_likelier);
  }

  // A prefix of the beam goes on by a blank or a repeat, or is reached afresh from its parent.
  void continue_prefixes(const Frame& frame) {
    const double blank = frame.log_probability(frames_.blank());
    for (Entry entry : beam_) {
      const double repeat = frame.log_probability(entry.id);
      entry.blank = entry.all.times(blank);
      entry.symbol = entry.symbol.times(repeat);
      if (entry.parent != kNone && places_[entry.parent] != kNone) {
        const Paths fresh = beam_[places_[entry.parent]].before(entry.id).times(repeat);
        entry.starts_symbol = fresh.best > entry.symbol.best;
        entry.symbol = entry.symbol.plus(fresh);
        extended_.emplace_back(entry.parent, entry.id);
      }
      entry.all = entry.blank.plus(entry.symbol);
      offer(entry);
    }
    std::ranges::sort(extended_);
  }

  void extend_prefixes(const Frame& frame) {
    choose_classes(frame);
    for (const int64_t id : classes_) {
      const double log_probability = frame.log_probability(id);
      for (const Entry& entry : beam_) {
        if (entry.all.total + log_probability <= threshold()) break;
        if (std::ranges::binary_search(extended_, std::pair(entry.prefix, id))) continue;
        const Paths paths = entry.before(id).times(log_probability);
        offer({kNone, entry.prefix, id, {}, paths, paths, true});
      }
    }
  }

  // The best classes, best first. One more than the beam is wide is enough: only a repeat ranks out of order.
  void choose_classes(const Frame& frame) {
    const auto is_higher = [&](int64_t a, int64_t b) {
      return std::pair(frame.scores[a], b) > std::pair(frame.scores[b], a);
    };
    const double needed = threshold() - beam_.front().all.total;
    const double bound = frame.holds_probabilities ? std::exp(needed) : needed + frame.log_total;
    float floor = std::nextafter(static_cast<float>(std::max(bound, double{std::numeric_limits<float>::lowest()})),
                                 -std::numeric_limits<float>::infinity());
    classes_.clear();
    for (int64_t first = 0; first < frames_.classes(); first += kBlock) {
      const int64_t end = std::min(first + kBlock, frames_.classes());
      if (end - first == kBlock && !has_score_above(frame.scores + first, floor)) continue;
      for (int64_t id = first; id < end; ++id) {
        if (frame.scores[id] <= floor || id == frames_.blank()) continue;
        classes_.push_back(id);
        std::ranges::push_heap(classes_, is_higher);
        if (classes_.size() > width_ + 1) {
          std::ranges::pop_heap(classes_, is_higher);
          classes_.pop_back();
          floor = frame.scores[classes_.front()];
        }
      }
    }
    std::ranges::sort_heap(classes_, is_higher);
  }

  // Only the entries that stay in the beam get a number for their prefix, and a longer trail.
  void settle(size_t place, const Frame& frame, int64_t index) {
    Entry& entry = beam_[place];
    if (entry.prefix == kNone) {
      entry.prefix = children_.try_emplace({entry.parent, entry.id}, places_.size()).first->second;
      places_.resize(children_.size() + 1);
    }
    places_[entry.prefix] = place;
    if (!std::exchange(entry.starts_symbol, false)) return;
    const auto confidence = static_cast<float>(std::exp(frame.log_probability(entry.id)));
    trails_.emplace_back(Symbol{entry.id, index, confidence}, entry.symbol.trail);
    entry.symbol.trail = trails_.size() - 1;
    if (entry.symbol.best > entry.blank.best) entry.all.trail = entry.symbol.trail;
  }

  Frames& frames_;
  size_t width_;
  std::vector<Entry> beam_;  // best first
  std::vector<Entry> next_;  // a heap, the worst first
  // A prefix keeps its number when it leaves the beam, as its children may stay and it may return.
  std::map<std::pair<size_t, int64_t>, size_t> children_;
  std::vector<size_t> places_;                        // each prefix's place in the beam
  std::vector<std::pair<Symbol, size_t>> trails_;     // a symbol, and the one before it
  std::vector<std::pair<size_t, int64_t>> extended_;  // the extensions that are in the beam already
  std::vector<int64_t> classes_;
};

}  // namespace

std::vector<Hypothesis> ctc_beam(Frames& frames, int64_t beam_width, int64_t n_best) {
  if (beam_width < 1 || beam_width > kMaxBeamWidth) {
    fail_input("beam_width is ", beam_width, "; expected 1 to ", kMaxBeamWidth);
  }
  if (n_best < 1 || n_best > beam_width) fail_input("n_best is ", n_best, "; expected 1 to beam_width, ", beam_width);
  BeamSearch search(frames, static_cast<size_t>(beam_width));
  for (int64_t index = 0; index < frames.count(); ++index) search.advance(index);
  return search.best(static_cast<size_t>(n_best));
}

}  // namespace brnn::decode
