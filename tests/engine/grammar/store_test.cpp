#include "engine/grammar/store.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <future>
#include <set>

#include "tests/engine/grammar/vocabulary.h"
#include "tests/support/errors.h"

namespace cria::grammar {
namespace {

using cria::testing::fails_with;

class Stores : public ::testing::Test {
 protected:
  Store open(Store::Limits limits = {}, std::function<void()> on_room = {}) {
    return {vocabulary, vocabulary.size(), limits, std::move(on_room)};
  }

  static Source padded(int number, size_t bytes) {
    return {"", Syntax::gbnf, fmt::format("root ::= \"{}\"{}", number, std::string(bytes, ' '))};
  }

  Vocabulary vocabulary;
};

TEST_F(Stores, EqualConstraintsShareOneParseAndOneCompilationUnderOneSalt) {
  Store store = open();
  const SourcePtr source = store.check({"ann", Syntax::regex, "true"});
  EXPECT_EQ(store.check({"ann", Syntax::regex, "true"}), source);
  EXPECT_EQ(store.find(*source), nullptr);
  const CompiledPtr compiled = store.compile(source);
  EXPECT_EQ(store.find(*source), compiled);
  EXPECT_EQ(store.compile(std::make_shared<Source>(*source)), compiled);
  for (const Source& other :
       {Source{"bob", Syntax::regex, "true"}, Source{"ann", Syntax::json_schema, "true"}}) {
    EXPECT_NE(store.check(other), source);
    EXPECT_EQ(store.find(other), nullptr);
  }
}

TEST_F(Stores, ThreadsThatAskAtOnceGetTheSameAnswer) {
  Store store = open();
  for (const size_t bytes : {0, 100'000}) {
    std::vector<std::future<SourcePtr>> asked(8);
    for (auto& answer : asked)
      answer = std::async(std::launch::async, [&] { return store.check(padded(1, bytes)); });
    std::set<SourcePtr> answers;
    for (auto& answer : asked) answers.insert(answer.get());
    EXPECT_EQ(answers.size(), 1U);
  }
}

TEST_F(Stores, ALargeParseIsTheSameAsAnyOther) {
  ASSERT_EQ(parse(Syntax::regex, "((ab){100}){200}", Effort::small), nullptr);
  Store store = open();
  const Matcher matcher =
      store.compile(store.check({"", Syntax::regex, "((ab){100}){200}"}))->start;
  std::string whole;
  for (int i = 0; i < 20'000; ++i) whole += "ab";
  EXPECT_TRUE(matches_whole(matcher, whole, vocabulary));
  EXPECT_FALSE(matches_whole(matcher, whole + "ab", vocabulary));
}

TEST_F(Stores, ARefusalIsRemembered) {
  Store store = open();
  // Copies of an `Error` share their message, so its address tells whether it was made anew.
  const auto refusal = [&] {
    try {
      store.check({"", Syntax::regex, "((a{1000}){1000}){1000}"});
    } catch (const Error& error) {
      return error;
    }
    return Error(ErrorCode::internal, "accepted");
  };
  const Error first = refusal();
  EXPECT_THAT(first.what(), ::testing::HasSubstr("regex: it is too complex"));
  EXPECT_EQ(static_cast<const void*>(refusal().what()), static_cast<const void*>(first.what()));
}

TEST_F(Stores, MasksThatAreTooLargeAreRefusedAtOnceTheNextTime) {
  Store store = open({.mask_bytes = 100});
  const SourcePtr source = store.check({"", Syntax::regex, "(xy){100}"});
  const auto is_refused = fails_with(ErrorCode::invalid_request, "too large for this vocabulary");
  EXPECT_THAT([&] { (void)store.compile(source); }, is_refused);
  EXPECT_THAT([&] { store.check(*source); }, is_refused);
}

TEST_F(Stores, AStoppedCompilationIsNoRefusal) {
  Store store = open();
  const SourcePtr source = store.check({"", Syntax::regex, "abc"});
  const std::stop_source stop;
  stop.request_stop();
  EXPECT_THAT([&] { (void)store.compile(source, stop.get_token()); },
              fails_with(ErrorCode::cancelled, "stopped"));
  EXPECT_NE(store.compile(source), nullptr);
}

TEST_F(Stores, TheLeastRecentlyUsedIsForgottenAndCanBeCompiledAgain) {
  Store store = open({.cached_bytes = 100'000});
  const SourcePtr used = store.check({"", Syntax::regex, "used"});
  const SourcePtr unused = store.check({"", Syntax::regex, "unused"});
  (void)store.compile(used);
  Matcher survivor = store.compile(unused)->start;
  for (int i = 0; i < 20; ++i) {
    store.check(padded(i, 10'000));
    ASSERT_NE(store.find(*used), nullptr);
  }
  EXPECT_EQ(store.find(*unused), nullptr);
  EXPECT_TRUE(survivor.is_complete("unused"));
  EXPECT_TRUE(Matcher(store.compile(unused)->start).is_complete("unused"));
}

TEST_F(Stores, GrammarsInUseCountUntilTheyAreFreed) {
  int freed = 0;
  Store store = open({.cached_bytes = 0, .live_bytes = 100'000}, [&] { ++freed; });
  std::vector<CompiledPtr> in_use;
  while (store.has_room() && in_use.size() < 1000) {
    in_use.push_back(store.compile(store.check(padded(std::ssize(in_use), 0))));
  }
  EXPECT_FALSE(store.has_room());
  EXPECT_EQ(freed, 0);
  in_use.front().reset();
  in_use[1].reset();
  EXPECT_EQ(freed, 2);
  EXPECT_TRUE(store.has_room());
}

TEST_F(Stores, AMatcherThatRunsOutOfTimeGoesOnAsIfItHadNotTried) {
  for (char first = 'a'; first <= 'z'; ++first) {
    for (char second = 'a'; second <= 'z'; ++second) vocabulary.add({first, second, first, '!'});
  }
  Store store = open();
  const SourcePtr source =
      store.check({"", Syntax::gbnf, "root ::= s \"!\"\ns ::= [a-z] s? s? | \"(\" s \")\""});
  Matcher patient = store.compile(source)->start;
  Matcher hurried = patient;
  std::vector<uint32_t> expected((vocabulary.size() + 31) / 32);
  std::vector<uint32_t> found = expected;
  int interruptions = 0;
  const auto in_the_end = [&](const auto& call) {
    for (std::chrono::microseconds time(10);; time *= 2, ++interruptions) {
      hurried.set_deadline(ThreadClock::now() + time);
      try {
        return call();
      } catch (const OutOfTime&) {  // NOLINT(bugprone-empty-catch)
      }
    }
  };
  for (const char byte : std::string_view("ab(c(de)f)g")) {
    ASSERT_TRUE(patient.accept({&byte, 1}));
    ASSERT_TRUE(in_the_end([&] { return hurried.accept({&byte, 1}); }));
    patient.fill_mask(expected);
    in_the_end([&] { hurried.fill_mask(found); });
    ASSERT_EQ(found, expected);
  }
  EXPECT_GT(interruptions, 10);
}

}  // namespace
}  // namespace cria::grammar
