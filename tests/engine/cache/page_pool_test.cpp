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

}  // namespace
}  // namespace cria::testing
