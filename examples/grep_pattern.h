#pragma once

#include <re2/filtered_re2.h>
#include <re2/re2.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// What grep works out about its pattern.
namespace formic::examples {

/// The same expression, with an empty group after each `|`. RE2 merges neighbouring alternatives into a
/// class, and before 2024 lost a letter's other case in doing so: `a|[aA]` did not match `A`. Requires a
/// valid pattern.
inline std::string with_alternatives_apart(const std::string& pattern) {
  // Only a class or a flag makes one alternative ignore case while another does not.
  if (pattern.find('[') == std::string::npos && pattern.find("(?") == std::string::npos) return pattern;
  const RE2 token(R"re((?s)(\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]])*\]|.))re");
  std::string apart;
  re2::StringPiece rest(pattern);
  for (std::string next; RE2::Consume(&rest, token, &next);) apart += next == "|" ? "|()" : next;
  return apart;
}

/// The longest run of ASCII in `text`.
inline std::string_view ascii_part(std::string_view text) {
  std::string_view longest;
  for (std::size_t start = 0, end = 0; end <= text.size(); ++end) {
    if (end < text.size() && static_cast<unsigned char>(text[end]) < 0x80) continue;
    if (end - start > longest.size()) longest = text.substr(start, end - start);
    start = end + 1;
  }
  return longest;
}

/// The bytes with which every match of `pattern` starts.
inline std::string common_start(const RE2& pattern) {
  constexpr int kMostBytes = 16;
  std::string least;
  std::string greatest;
  // The range is that of matches at the start of a text, where a word border may be other than later on.
  if (RE2::PartialMatch(pattern.pattern(), R"(\\[bB])")) return "";
  if (!pattern.PossibleMatchRange(&least, &greatest, kMostBytes)) return "";
  return {least.begin(), std::ranges::mismatch(least, greatest).in1};
}

/// Texts for formic::Keywords, one of which is in every match of a valid `pattern`. One of them is empty if
/// there is no telling.
inline std::vector<std::string> required_keywords(const RE2& pattern) {
  // RE2 finds atoms, which are texts in lower case, and tells which sets of them a match may hold.
  constexpr int kShortestAtomBytes = 2;
  constexpr std::size_t kMostAtoms = 1000;
  re2::FilteredRE2 filter(kShortestAtomBytes);
  int id = 0;
  filter.Add(pattern.pattern(), pattern.options(), &id);
  std::vector<std::string> atoms;
  filter.Compile(&atoms);
  std::vector<int> unsought;
  const auto may_match_unsought = [&] {
    std::vector<int> patterns;
    filter.AllPotentials(unsought, &patterns);
    return !patterns.empty();
  };
  if (atoms.size() > kMostAtoms || may_match_unsought()) return {""};

  // An atom is left out if no match can do with such atoms alone. The shortest, which occur most, go first.
  std::vector<std::pair<std::size_t, int>> by_length;
  by_length.reserve(atoms.size());
  for (const std::string& atom : atoms) by_length.emplace_back(ascii_part(atom).size(), by_length.size());
  std::ranges::sort(by_length);
  std::vector<std::string> keywords;
  for (const auto& [length, atom] : by_length) {
    unsought.push_back(atom);
    if (!may_match_unsought()) continue;
    unsought.pop_back();
    // The case of other letters is lost in an atom.
    keywords.emplace_back(ascii_part(atoms[static_cast<std::size_t>(atom)]));
  }
  if (keywords.empty() || keywords.front().size() < kShortestAtomBytes) return {common_start(pattern)};

  // The Kelvin sign and the long s are the two other letters whose lower case is ASCII.
  for (const auto& [letter, other] : {std::pair('k', "\u212A"), std::pair('s', "\u017F")}) {
    const auto has_letter = [sought = letter](const std::string& text) {
      return text.find(sought) != std::string::npos;
    };
    if (std::ranges::any_of(keywords, has_letter)) keywords.emplace_back(other);
  }
  return keywords;
}

}  // namespace formic::examples
