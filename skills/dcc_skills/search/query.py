"""Reads a query into clauses: the things it asks for, each with the terms that would satisfy it."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence

from dcc_skills.search.documents import Effect
from dcc_skills.search.text import characters, stem
from dcc_skills.search.vocabulary import vocabulary

Clause = dict[str, float]  # Each term that satisfies it, and what that is worth.

GUESSED = 0.6  # A corrected or completed word.
IN_PHRASE = 0.4  # A word of a known phrase: "blend shape" is not about .blend files.
WEAK = 0.4  # A word that the vocabulary lists as weak.
MAX_GUESSES = 3

_QUESTION = frozenset(("is", "are", "does", "did", "has", "was"))
_PARTICLES = frozenset(("off", "out", "up", "down", "away", "apart"))
# A word with several senses has the first that is listed here, so a doubtful one never asks for removal.
_VERBS: dict[str, Effect] = {
    "create": "creates",
    "set": "changes",
    "get": "reads",
    "validate": "reads",
    "status": "reads",
    "find": "reads",
    "delete": "removes",
}


class QueryReader:
    def __init__(self, terms: Container[str], words: Iterable[str]) -> None:
        """Take the terms and the written words of all documents."""
        self._terms = terms
        self._vocabulary = vocabulary()
        self._words = sorted(word for word in self._vocabulary.words.union(words) if word.isalpha())
        self._by_shape: dict[tuple[str, int], list[str]] = defaultdict(list)
        for word in self._words:
            self._by_shape[word[0], len(word)].append(word)

    def read(self, words: list[str]) -> tuple[list[Clause], Effect | None]:
        """The clauses of a query, and the effect that it seems to want, if any."""
        known = self._vocabulary
        stems, guesses = self._spell(words)
        phrases = [*known.phrases(stems), *self._parted_verbs(stems)]
        in_phrase = {place for _, places in phrases for place in places}
        clauses = {phrase: known.meanings(phrase) for phrase, _ in phrases}
        for place, term in enumerate(stems):
            if place in in_phrase:
                if term not in known.filler:
                    clauses.setdefault(term, _scaled(known.meanings(term), IN_PHRASE))
            elif term in guesses:
                clauses[term] = _scaled(_either(map(known.meanings, guesses[term])), GUESSED)
            else:
                clauses[term] = _scaled(known.meanings(term), WEAK) if term in known.weak else known.meanings(term)
            if place and not in_phrase.issuperset((place - 1, place)):
                joined = stems[place - 1] + term  # "light map" for `lightmap`.
                if self._knows(joined):
                    clauses[joined] = known.meanings(joined)

        starting = {places[0]: phrase for phrase, places in phrases}
        in_order = [starting.get(at, term) for at, term in enumerate(stems) if at in starting or at not in in_phrase]
        return list(clauses.values()), "reads" if _QUESTION.intersection(words[:1]) else self._effect(in_order)

    def _spell(self, words: list[str]) -> tuple[list[str], dict[str, list[str]]]:
        """The stems of the words. The best guess stands in for an unknown word, and is the key to all its guesses."""
        stems: list[str] = []
        guesses: dict[str, list[str]] = {}
        for word in words:
            if self._knows(stem(word)):
                stems += self._vocabulary.stems([word])
            elif guessed := [stem(guess) for guess in self._corrections(word) + self._completions(word)]:
                stems.append(guessed[0])
                guesses[guessed[0]] = guessed
            else:
                stems += self._vocabulary.stems(self._parts(word) or [word])
        return stems, guesses

    def _parted_verbs(self, stems: list[str]) -> Iterator[tuple[str, Sequence[int]]]:
        """An opening verb with a later particle: "turn the lamp down" holds the phrase "turn down"."""
        for place, term in enumerate(stems[2:], 2):
            if term in _PARTICLES and (phrase := f"{stems[0]} {term}") in self._vocabulary:
                yield phrase, (0, place)

    def _effect(self, terms: list[str]) -> Effect | None:
        """The first verb decides: "build a mesh from a list" lists nothing."""
        for term in terms:
            for verb, effect in _VERBS.items():
                if self._vocabulary.means(term, verb):
                    return effect
        return None

    def _knows(self, term: str) -> bool:
        return term in self._terms or term in self._vocabulary or term in self._vocabulary.filler

    def _corrections(self, word: str) -> list[str]:
        """The nearest known words. The first letter is taken as right, unless it is swapped or stray."""
        if len(word) < 4 or not word.isalpha():
            return []
        from rapidfuzz.distance import OSA  # Most queries have no slip, and a command starts sooner without it.
        from rapidfuzz.process import extract

        edits = 1 if len(word) < 8 else 2
        candidates: list[str] = []
        for first in dict.fromkeys(word[:2]):
            for length in range(len(word) - edits, len(word) + edits + 1):
                candidates += self._by_shape.get((first, length), ())
        nearest = extract(word, candidates, scorer=OSA.distance, score_cutoff=edits, limit=MAX_GUESSES)
        return [candidate for candidate, distance, _ in nearest if distance == nearest[0][1]]

    def _completions(self, word: str) -> list[str]:
        start = bisect_left(self._words, word)
        following = self._words[start : start + MAX_GUESSES] if len(word) >= 3 else []
        return [candidate for candidate in following if candidate.startswith(word)]

    def _parts(self, word: str) -> list[str]:
        """The known words that were run together in this one."""
        for cut in range(2, len(word) - 2) if len(word) <= 24 else ():
            if self._is_word(word[:cut]) and self._knows(stem(word[cut:])):
                return [word[:cut], word[cut:]]
        return [character for character in characters(word) if self._knows(character)]

    def _is_word(self, word: str) -> bool:
        return word in self._by_shape.get((word[0], len(word)), ())


def _scaled(clause: Clause, factor: float) -> Clause:
    return {term: worth * factor for term, worth in clause.items()}


def _either(clauses: Iterable[Clause]) -> Clause:
    return dict(sorted((item for clause in clauses for item in clause.items()), key=lambda item: item[1]))
