#include "engine/cache/page_pool.h"

#include <gtest/gtest.h>

namespace cria::testing {
namespace {

TEST(PagePool, EvictsTheLeastRecentlyUsedAndTouchesFewPages) {
  PagePool pool(100, /*spare_pages=*/2);
  const auto key = [](int token) { return PageKey{.tokens = {token}}; };
  const auto compute = [&](int token) {
    const int32_t page = pool.take();
    pool.add_to_prefix_cache(page, key(token));
    pool.release(page);
    return page;
  };
  for (const int token : {1, 2, 3}) compute(token);
  const int32_t first = pool.find(key(1));
  const int32_t second = pool.find(key(2));
  pool.share(first);
  pool.release(first);
  EXPECT_EQ(compute(4), second);
  EXPECT_EQ(pool.find(key(2)), PagePool::kNone);
  EXPECT_EQ(pool.find(key(1)), first);
  EXPECT_EQ(pool.free_pages(), 100);
}

TEST(PagePool, APageFromBehindAWindowGoesBeforeOlderOnes) {
  PagePool pool(2, 2);
  for (const Eviction eviction : {Eviction::in_turn, Eviction::first}) {
    const int32_t page = pool.take();
    pool.add_to_prefix_cache(page, {.tokens = {page}});
    pool.release(page, eviction);
  }
  EXPECT_EQ(pool.take(), 1);
  EXPECT_EQ(pool.find({.tokens = {0}}), 0);
}

TEST(PagePool, APageThatIsComputedAgainTakesAnIdleOnesPlaceInItsPrefix) {
  PagePool pool(2, 2);
  const PageKey key{.tokens = {7}};
  const int32_t old = pool.take();
  const uint64_t prefix = pool.add_to_prefix_cache(old, key);
  pool.release(old);
  const int32_t again = pool.take();
  EXPECT_EQ(pool.add_to_prefix_cache(again, key), prefix);
  EXPECT_EQ(pool.take(), old);
  EXPECT_EQ(pool.find(key), again);
}

}  // namespace
}  // namespace cria::testing
