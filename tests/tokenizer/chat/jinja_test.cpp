// The template language: its results, its messages, its limits, and whose text is whose.

#include <gmock/gmock.h>

#include <ctime>

#include "tests/tokenizer/chat/records.h"
#include "tokenizer/chat/jinja/template.h"

namespace cria::testing {
namespace {

using chat::Template;
using ::testing::HasSubstr;

std::string repeated(const std::string& text, int times) {
  std::string result;
  for (int i = 0; i < times; ++i) result += text;
  return result;
}

void expect_failure(const std::string& source, ErrorCode code, const std::string& message,
                    chat::Budget budget = chat::Budget()) {
  SCOPED_TRACE(source.substr(0, 200));
  try {
    ADD_FAILURE() << "rendered " << Template(source).render({}, budget).size() << " bytes";
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), code) << error.what();
    EXPECT_THAT(error.what(), HasSubstr(message));
  }
}

TEST(Jinja, RendersAndRefusesWhatTransformersDoes) {
  const chat::Items records = read_records("snippets.jsonl");
  ASSERT_GT(records.size(), 100);
  for (const chat::Value& record : std::span(records).subspan(1)) {
    const std::string_view source = record.dict().find("template")->text().view();
    const chat::Value& expected = *record.dict().find("text");
    SCOPED_TRACE(source);
    try {
      const chat::Text text = Template(source).render(records[0].dict());
      EXPECT_EQ(text.view(),
                expected.is(chat::Value::Kind::none) ? "an error" : expected.text().view());
    } catch (const Error& error) {
      EXPECT_TRUE(expected.is(chat::Value::Kind::none)) << error.what();
      EXPECT_THAT(error.what(), ::testing::StartsWith("line 1: "));
    }
  }
}

TEST(Jinja, TellsTheDate) {
  const auto today = [] {
    const std::time_t now = std::time(nullptr);
    const std::tm* local = std::localtime(&now);
    return fmt::format("{} {}", local->tm_mday, local->tm_year + 1900);
  };
  const std::string before = today();
  const std::string told(Template("{{ strftime_now('%-d %Y') }}").render({}).view());
  EXPECT_THAT(told, ::testing::AnyOf(before, today()));
}

TEST(Jinja, NamesWhatItLacksAndItsLine) {
  const std::pair<std::string, std::string> cases[] = {
      {"{% include 'x' %}", R"(the tag "include")"},
      {"{% call m() %}{% endcall %}", R"(the tag "call")"},
      {"{% for x in [] recursive %}{% endfor %}", "a recursive loop"},
      {"{{ 'a' | wordwrap }}", R"(the filter "wordwrap")"},
      {"{{ ['a'] | map('center') | list }}", R"(the filter "center")"},
      {"{{ 'a' is escaped }}", R"(the test "escaped")"},
      {"{{ 'a'.zfill(3) }}", R"(the method "zfill" of a string)"},
      {"{{ lipsum() }}", R"(the function "lipsum")"},
      {"{{ '1' | int(base=2) }}", R"(the argument "base" of int)"},
      {"{{ '{:>3}'.format(1) }}", R"(the format field ":>3")"},
      {"{{ '%5s' % 1 }}", "a format other than %s, %d and %%"},
      {"{{ 2 ** 64 }}", "an integer beyond 64 bits"},
      {"{{ (-9223372036854775807 - 1) // -1 }}", "an integer beyond 64 bits"},
      {"{{ namespace() }}", "printing a namespace"},
      {"{% set ns = namespace() %}{% with %}{% macro m() %}{% endmacro %}{% set ns.m = m %}"
       "{% endwith %}{{ ns.m() }}",
       "calling a macro outside the block that defines it"}};
  for (const auto& [source, what] : cases) {
    expect_failure("{# one\r\ntwo #}{{ '\n' -}}\n" + source + "\n{{ 1 }}", ErrorCode::unsupported,
                   "line 4: " + what + " is not supported");
  }
}

TEST(Jinja, NamesAMistakeAndItsLine) {
  expect_failure("\n{% if x %}\n\n", ErrorCode::invalid_checkpoint,
                 "line 2: this block has no endif");
  expect_failure("\n{{ 1 +\n }}", ErrorCode::invalid_checkpoint,
                 R"(line 3: expected an expression, got "}}")");
  expect_failure("a\ncaf\xE9", ErrorCode::invalid_checkpoint,
                 "line 2: the text is not valid UTF-8");
  expect_failure("{{ 'a'\n+ {}['content']\n| default(x) }}", ErrorCode::invalid_request,
                 R"(line 2: cannot apply + to a string and the undefined "x")");
  expect_failure("{{ none.strip() }}", ErrorCode::invalid_request, R"(none has no method "strip")");
  expect_failure("\n{{ raise_exception('one\\ntwo') }}", ErrorCode::invalid_request,
                 "line 2: one two");
}

TEST(Jinja, BoundsItsDepth) {
  for (const std::string& source :
       {"{{ " + repeated("(", 10'000), "{{ " + repeated("not ", 10'000) + "}}",
        "{{ " + repeated("-", 10'000) + "1 }}", "{{ 1" + repeated("+1", 10'000) + " }}",
        "{{ 1" + repeated(" if 1 else 1", 10'000) + " }}",
        "{{ x" + repeated("|trim", 10'000) + " }}", "{% for " + repeated("(", 10'000) + "%}",
        repeated("{% if 1 %}", 10'000)}) {
    expect_failure(source + " }}", ErrorCode::unsupported, "is not supported");
  }
  expect_failure(std::string((1 << 20) + 1, 'a'), ErrorCode::unsupported, "more than 1 MiB");
  expect_failure("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", ErrorCode::invalid_request,
                 "nests deeper");
  expect_failure(
      "{% set n = namespace() %}{% for _ in range(999) %}{% set n.x = [n.x] %}{% endfor %}",
      ErrorCode::invalid_request, "a value nests deeper");
}

TEST(Jinja, BoundsItsSize) {
  expect_failure("{{ 'a' * 1000 * 10 ** 15 }}", ErrorCode::invalid_request, "longer than 16 MiB");
  expect_failure("{% set s = 'a' * 1000 %}{{ (s * 999).replace('a', s) }}",
                 ErrorCode::invalid_request, "16 MiB");
  expect_failure("{% for _ in range(99) %}{{ 'a' * 1000 * 1000 }}{% endfor %}",
                 ErrorCode::invalid_request, "16 MiB");
  expect_failure("{{ range(10 ** 15) }}", ErrorCode::invalid_request, "more than 1048576 items");
  expect_failure("{{ [0] * 10 ** 15 }}", ErrorCode::invalid_request, "more than 1048576 items");
}

TEST(Jinja, BoundsItsWork) {
  // Each level holds the one below twice, so there are 2^60 leaves in a few kilobytes.
  const std::string trees =
      "{% set n = namespace(a=0, b=0) %}{% for _ in range(60) %}{% set n.a = [n.a, n.a] %}"
      "{% set n.b = [n.b, n.b] %}{% endfor %}";
  const std::string r = "{% set r = range(2000) %}";
  const std::string often = r + "{% set s = ' ' * 50000 %}{% for _ in r %}";
  for (const std::string& source :
       {r + "{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}", trees + "{{ n.a == n.b }}",
        trees + "{{ n.a }}", trees + "{{ n.a | tojson }}", often + "{{ s | trim }}{% endfor %}",
        often + "{{ 'x' in s }}{% endfor %}", often + "{{ s[1] }}{% endfor %}",
        often + "{{ -1 in r }}{% endfor %}", often + "{% set t = s + s %}{% endfor %}",
        std::string("{% macro m(k) %}{{ m(k - 1) ~ m(k - 1) if k }}{% endmacro %}{{ m(50) }}")}) {
    expect_failure(source, ErrorCode::invalid_request, "too much time or memory",
                   chat::Budget(4 << 20));
  }
}

/// The rendering, with the caller's bytes in guillemets.
std::string with_authors(const std::string& source) {
  const chat::Value variables = from_caller(R"({"c": " a\"é b\n", "d": {"k": ["v", 1]}})");
  const chat::Text text = Template(source).render(variables.dict());
  std::string marked(text.view());
  for (const chat::Range& range : text.callers_ranges()) {
    const size_t added = marked.size() - text.size();
    marked.insert(range.end + added, "»").insert(range.begin + added, "«");
  }
  return marked;
}

TEST(Jinja, KeepsTrackOfTheCallersBytes) {
  const std::pair<std::string, std::string> cases[] = {
      {"{{ '<' + c + '>' ~ c[1] }}{{ c[3] }}", "<« a\"é b\n»>«aé»"},
      {"{{ (' <' + c) | trim }}|{{ (c + '>').lstrip() }}", "<« a\"é b»|«a\"é b\n»>"},
      {"{{ ('<' + c + '>')[::-2] }}|{{ ('<' + c)[:3] }}", ">«béa»<|<« a»"},
      {"{{ c.split() | join('|') }}", "«a\"é»|«b»"},
      {"{{ '|'.join(('<' + c).rsplit('é')) }}", "<« a\"»|« b\n»"},
      {"{{ c.replace('é', '<x>') }}{{ '<x>'.replace('x', c[1]) }}", "« a\"»<x>« b\n»<«a»>"},
      {"{{ ('x' + c) | upper }}{{ c.title()[1] }}", "X« A\"É B\nA»"},
      {"{{ ('x' + c) | tojson(ensure_ascii=true) }}", R"("x« a\"\u00e9 b\n»")"},
      {"{{ d | tojson }} {{ d }}", R"({"«k»": ["«v»", 1]} {'«k»': ['«v»', 1]})"},
      {"{% for k, v in d | dictsort %}<{{ k }}>{% endfor %}{{ dict(**d) | first }}", "<«k»>«k»"},
      {"{{ '<' | safe + c[1:4] }}", "<«a»&#34;«é»"},
      {"{% for x in c[1:3] %}{{ x }}-{% endfor %}{{ c[1] * 2 }}", "«a»-«\"»-«aa»"},
      {"{{ '<%s>' % c[1] }}{{ '<{}>'.format(c[1]) }}{{ (c[1] + '{}').format('x') }}",
       "<«a»><«a»>«a»x"},
      {"{% macro m(x) %}<{{ x }}>{% endmacro %}{% set t %}{{ m(c[1]) }}{% endset %}{{ t }}",
       "<«a»>"},
      {"{{ (c + 'x') | indent('>') }}|{{ strftime_now(c[1]) }}", "« a\"é b»\n>x|«a»"}};
  for (const auto& [source, expected] : cases) EXPECT_EQ(with_authors(source), expected) << source;
}

}  // namespace
}  // namespace cria::testing
