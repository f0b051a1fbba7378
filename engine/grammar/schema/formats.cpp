#include "engine/grammar/schema/formats.h"

#include <fmt/format.h>

#include <algorithm>

namespace cria::grammar {
namespace {

constexpr const char* kHex = "[0-9A-Fa-f]";

// RFC 3339, from the year 1. A leap second is known to be one only in UTC.
constexpr const char* kDate =
    R"((([1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|)"
    R"((0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|)"
    R"((\d\d(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00)-02-29))";
constexpr const char* kTime =
    R"((([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d+)?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)|)"
    R"(23:59:60(\.\d+)?([Zz]|[+-]00:00)))";

constexpr const char* kLabel = "[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?";

/// ISO 8601, as Java and pydantic write it: with a sign, skipped units and parts of a second.
std::string duration() {
  const std::string clock =
      fmt::format(R"(T(\d+H(\d+M)?({0})?|\d+M({0})?|{0}))", R"(\d+(\.\d+)?S)");
  return fmt::format(R"(-?P(\d+W|{0}|(\d+Y(\d+M)?(\d+D)?|\d+M(\d+D)?|\d+D)({0})?))", clock);
}

std::string ipv4() {
  return fmt::format(R"({0}(\.{0}){{3}})", R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))");
}

/// RFC 3986: eight groups, of which "::" stands for one or more, and the last two may be IPv4.
std::string ipv6() {
  const std::string group = fmt::format("{}{{1,4}}", kHex);
  const auto up_to = [&](int groups) {
    return groups == 0 ? "" : fmt::format("({0}(:{0}){{0,{1}}})?", group, groups - 1);
  };
  std::string first_six = fmt::format("({}:){{6}}", group);
  for (int before = 0; before <= 5; ++before) {
    first_six += fmt::format("|{}::({}:){{{}}}", up_to(before), group, 5 - before);
  }
  return fmt::format("(({0})({1}:{1}|{2})|{3}::{1}|{4}::)", first_six, group, ipv4(), up_to(6),
                     up_to(7));
}

/// RFC 5321's mailbox.
std::string email() {
  return fmt::format(R"(({0}(\.{0})*|"([ !#-\[\]-~]|\\[ -~])*")@({1}(\.{1})*|\[({2}|IPv6:{3})\]))",
                     "[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+", kLabel, ipv4(), ipv6());
}

/// RFC 3986. A reference may lack the scheme, and then has no colon in its first segment.
std::string uri(bool is_reference) {
  const auto one_of = [](std::string_view more) {
    return fmt::format("([A-Za-z0-9._~!$&'()*+,;={}-]|%{}{{2}})", more, kHex);
  };
  const std::string future = fmt::format(R"([Vv]{}+\.[A-Za-z0-9._~!$&'()*+,;=:-]+)", kHex);
  const std::string authority =
      fmt::format(R"(({}*@)?(\[({}|{})\]|{}*)(:\d*)?)", one_of(":"), ipv6(), future, one_of(""));
  const std::string scheme = "[A-Za-z][A-Za-z0-9+.-]*:";
  const std::string before_slash =
      is_reference ? fmt::format("({0})?//{1}|{0}{2}+|{3}+|({0})?/{2}+", scheme, authority,
                                 one_of(":@"), one_of("@"))
                   : fmt::format("{}(//{}|/?{}+)", scheme, authority, one_of(":@"));
  return fmt::format(R"((({})(/{}*)?|({}){}/?)(\?{}*)?(#{}*)?)", before_slash, one_of(":@/"),
                     scheme, is_reference ? "?" : "", one_of(":@/?"), one_of(":@/?"));
}

bool fits_hostname(std::string_view name) {
  constexpr size_t kLongestName = 253;
  constexpr size_t kLongestLabel = 63;
  if (name.ends_with('.')) name.remove_suffix(1);
  for (size_t start = 0; start < name.size();) {
    const size_t end = std::min(name.find('.', start), name.size());
    if (end - start > kLongestLabel) return false;
    start = end + 1;
  }
  return name.size() <= kLongestName;
}

bool fits_email(std::string_view address) {
  constexpr size_t kLongestAddress = 254;
  constexpr size_t kLongestLocalPart = 64;
  const size_t at = address.rfind('@');
  return address.size() <= kLongestAddress && at <= kLongestLocalPart &&
         fits_hostname(address.substr(at + 1));
}

}  // namespace

std::optional<Format> find_format(std::string_view name) {
  if (name == "date") return Format{kDate};
  if (name == "time") return Format{kTime};
  if (name == "date-time") return Format{fmt::format("{}[Tt]{}", kDate, kTime)};
  if (name == "duration") return Format{duration()};
  if (name == "hostname") {
    return Format{fmt::format(R"({0}(\.{0})*\.?)", kLabel), true, fits_hostname};
  }
  if (name == "email") return Format{email(), true, fits_email};
  if (name == "uri" || name == "uri-reference") return Format{uri(name != "uri"), true};
  if (name == "ipv4") return Format{ipv4()};
  if (name == "ipv6") return Format{ipv6()};
  if (name == "ipvanyaddress") return Format{ipv4() + "|" + ipv6()};
  if (name == "uuid") return Format{fmt::format("{0}{{8}}(-{0}{{4}}){{3}}-{0}{{12}}", kHex)};
  if (name.size() == 5 && name.starts_with("uuid") && name[4] >= '1' && name[4] <= '8') {
    return Format{
        fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-[89ABab]{0}{{3}}-{0}{{12}}", kHex, name[4])};
  }
  if (name == "base64" || name == "byte") {
    return Format{
        fmt::format("({0}{{4}})*({0}[AQgw]==|{0}{{2}}[AEIMQUYcgkosw048]=)?", "[A-Za-z0-9+/]"),
        true};
  }
  return std::nullopt;
}

}  // namespace cria::grammar
