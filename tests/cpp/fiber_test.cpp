#include "runtime/fiber.h"

#include <gtest/gtest.h>

#include <memory>
#include <vector>

#include "tilefold/error.h"

namespace tilefold {
namespace {

TEST(Fiber, ResumesWhereItPaused) {
  std::vector<int> steps;
  Fiber fiber([&] {
    steps.push_back(1);
    fiber.pause();
    steps.push_back(3);
  });
  EXPECT_TRUE(fiber.resume());
  steps.push_back(2);
  EXPECT_FALSE(fiber.resume());
  EXPECT_EQ(steps, (std::vector{1, 2, 3}));
}

TEST(Fiber, PassesItsExceptionToTheCaller) {
  Fiber fiber([&] {
    fiber.pause();
    throw ValueError("from the body");
  });
  EXPECT_TRUE(fiber.resume());
  EXPECT_THROW(fiber.resume(), ValueError);
}

TEST(Fiber, UnwindsAPausedBodyWhenDestroyed) {
  std::weak_ptr<int> local;
  bool has_continued = false;
  {
    Fiber fiber([&] {
      const auto owner = std::make_shared<int>();
      local = owner;
      fiber.pause();
      has_continued = true;
    });
    EXPECT_TRUE(fiber.resume());
    EXPECT_FALSE(local.expired());
  }
  EXPECT_TRUE(local.expired());
  EXPECT_FALSE(has_continued);
}

}  // namespace
}  // namespace tilefold
