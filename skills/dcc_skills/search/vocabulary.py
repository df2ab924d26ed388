"""Reads vocabulary.txt. A term is a stem, or the stems of a phrase joined by spaces."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import filterfalse, pairwise
from pathlib import Path

from dcc_skills.search.text import stem, words

SAME = 0.9  # What a match through `a, b` is worth, when the word itself is worth 1.
SUGGESTED = 0.8  # And through `a > b`.
SECOND_HAND = 0.6  # And through `a > b` with `b, c`.


class Vocabulary:
    def __init__(self, text: str) -> None:
        self.words: set[str] = set()
        self._same: dict[str, list[str]] = defaultdict(list)
        self._suggested: dict[str, list[str]] = defaultdict(list)
        self._longest: dict[tuple[str, str], int] = {}  # By its first two stems, how long a phrase can be.
        lists: dict[str, list[str]] = defaultdict(list)
        lines = [line.partition("#")[0] for line in text.splitlines()]
        for line in lines:
            name, colon, members = line.partition(":")
            if colon:
                lists[name] += map(stem, words(members))
        self._skipped = frozenset(lists["skipped"])
        self.weak = frozenset(lists["weak"])
        self.filler = self._skipped.union(lists["filler"])
        for line in lines:
            if line.strip() and ":" not in line:
                left, arrow, right = line.partition(">")
                terms = self._learn(left)
                table, targets = (self._suggested, self._learn(right)) if arrow else (self._same, terms)
                for term in terms:
                    table[term] += targets

    def stems(self, words: Sequence[str]) -> list[str]:
        """Articles and pronouns are left out, so that "turn it off" holds the phrase "turn off"."""
        return list(filterfalse(self._skipped.__contains__, map(stem, words)))

    def phrases(self, stems: Sequence[str]) -> Iterator[tuple[str, range]]:
        """Each known phrase in a run of stems, with its place."""
        for start, opening in enumerate(pairwise(stems)):
            if opening in self._longest:
                for end in range(start + 2, min(start + self._longest[opening], len(stems)) + 1):
                    if (phrase := " ".join(stems[start:end])) in self:
                        yield phrase, range(start, end)

    def meanings(self, term: str) -> dict[str, float]:
        """The terms that can stand for this one, itself included, and what each is worth."""
        suggested = self._suggested.get(term, ())
        meanings = {same: SECOND_HAND for target in suggested for same in self._same.get(target, ())}
        meanings.update(dict.fromkeys(suggested, SUGGESTED))
        meanings.update(dict.fromkeys(self._same.get(term, ()), SAME))
        meanings[term] = 1.0
        return meanings

    def means(self, term: str, word: str) -> bool:
        """Whether the term is the same as the word, or suggests it."""
        target = stem(word)
        return target in self._same.get(term, ()) or target in self._suggested.get(term, ())

    def __contains__(self, term: str) -> bool:
        return term in self._same or term in self._suggested

    def _learn(self, entries: str) -> list[str]:
        terms = []
        for entry in entries.split(","):
            written = words(entry)
            self.words.update(written)
            stems = self.stems(written)
            terms.append(" ".join(stems))
            if len(stems) > 1:
                opening = stems[0], stems[1]
                self._longest[opening] = max(len(stems), self._longest.get(opening, 0))
                self._same.setdefault(terms[-1], [])
        return terms


@cache
def vocabulary() -> Vocabulary:
    return Vocabulary(Path(__file__).with_name("vocabulary.txt").read_text(encoding="utf-8"))
