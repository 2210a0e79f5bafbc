// The mean and deviation of each colour of an image, and the plan that computes them.

#include <tilefold/tilefold.h>

#include <cstdint>
#include <iostream>
#include <vector>

int main() try {
  constexpr int64_t kHeight = 1080;
  constexpr int64_t kWidth = 1920;
  std::vector<uint8_t> pixels;
  for (int64_t i = 0; i < kHeight * kWidth; ++i) {
    const auto stripe = static_cast<uint8_t>(i % 2 * 100);
    pixels.insert(pixels.end(), {stripe, 128, 255});
  }

  const tilefold::View image(pixels, {kHeight, kWidth, 3});
  const tilefold::Array mean = tilefold::mean(image, {.axis = {0, 1}});
  const tilefold::Array deviation = tilefold::stddev(image, {.axis = {0, 1}});
  for (int64_t channel = 0; channel < 3; ++channel) {
    std::cout << "channel " << channel << ": " << mean.item<double>({channel}) << " +- "
              << deviation.item<double>({channel}) << '\n';
  }
  std::cout << tilefold::explain(tilefold::Reduction::Mean, image, {.axis = {0, 1}}).to_string();
} catch (const tilefold::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
