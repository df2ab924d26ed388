"""The inverted index and its ranking."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from operator import itemgetter, mul
from typing import NamedTuple

from dcc_skills.search.documents import Document, Effect, reasons, weight
from dcc_skills.search.query import Clause, QueryReader
from dcc_skills.search.text import stem, unhumped, words

MAX_QUERY_CHARS = 512
MAX_QUERY_WORDS = 64
MODES = ("fuzzy", "hybrid", "exact")

NAMED = 1.3  # What a name or an alias that the query accounts for in full adds to the suitability.
WEAKEST = 0.1  # Of the best score. Anything lower is no match.
STRONG_FIELD = 0.4  # In a field worth less, only the query's own words count.
# By what the query wants, how well a tool with each effect suits it.
_SUITS: dict[Effect | None, dict[Effect | None, float]] = {
    "reads": {"creates": 0.6, "changes": 0.6, "edits": 0.6, "removes": 0.45},
    "creates": {"changes": 0.8, "reads": 0.7, "removes": 0.55},
    "changes": {"creates": 0.8, "reads": 0.7, "removes": 0.55},
    "removes": {"creates": 0.3, "changes": 0.7, "edits": 0.7, "reads": 0.55},
    None: {"reads": 0.85, "removes": 0.55},
}


class Match(NamedTuple):
    position: int
    score: float
    reasons: tuple[str, ...]


class _Postings(NamedTuple):
    frequency: float  # How many documents hold the term, each counted by its weight there.
    groups: list[tuple[float, list[int]]]  # A weight, and the documents in which the term has it.


class Index:
    """Ranks a fixed list of documents. It never changes, so any thread may search it."""

    def __init__(self, documents: Sequence[Document]) -> None:
        self._documents = tuple(documents)
        self._postings = _invert(self._documents)
        written = set("".join(each.written for each in documents).split())
        self._reader = QueryReader(self._postings, written) if documents else None  # It is slow to make.
        self._suitability = {
            wanted: [suits.get(document.effect, 1.0) for document in documents] for wanted, suits in _SUITS.items()
        }
        self._named: dict[str, list[int]] = defaultdict(list)
        self._alias_shares: dict[str, list[tuple[tuple[int, int], float]]] = defaultdict(list)
        self._name_shares: dict[str, list[tuple[int, float]]] = defaultdict(list)
        for position, document in enumerate(documents):
            for name in {name.casefold() for name in document.names}:
                self._named[name].append(position)
            for term, share in self._shares(document.name_terms):
                self._name_shares[term].append((position, share))
            for number, alias in enumerate(document.alias_terms):
                for term, share in self._shares(alias):
                    self._alias_shares[term].append(((position, number), share))

    def search(
        self, query: str, *, among: Collection[int] | None = None, limit: int = 25, mode: str = "fuzzy"
    ) -> tuple[int, list[Match]]:
        """Return the number of matches and the best `limit` of them, best first; ties are in position order.

        `among` restricts the search to those positions. The end of an overlong query is ignored.
        """
        if mode not in MODES:
            raise ValueError(f"Unknown search mode {mode!r}: use one of {', '.join(MODES)}")
        positions = range(len(self._documents)) if among is None else sorted(among)
        query = query[:MAX_QUERY_CHARS].strip()
        if not query or not self._reader:
            return len(positions), [Match(position, 0.0, ()) for position in positions[: max(limit, 0)]]

        if mode == "exact":
            written = words(query)[:MAX_QUERY_WORDS]
            clauses = [{stem(word): 1.0} for word in dict.fromkeys(written)]
            scores = self._score(clauses, None)
            matches = self._holding(written, positions)
        else:
            clauses, wanted = self._reader.read(words(unhumped(query))[:MAX_QUERY_WORDS])
            scores = self._score(clauses, wanted)
            weakest = WEAKEST * max(scores if among is None else map(scores.__getitem__, positions), default=0)
            matches = [position for position in positions if scores[position] > weakest]

        named = set(self._named.get(query.casefold(), ()))
        if named:
            named.intersection_update(positions)
            lead = 1 + max(scores)
            for position in named:
                scores[position] += lead
            matches = sorted(named.union(matches))
        matches.sort(key=scores.__getitem__, reverse=True)
        terms = {term for clause in clauses for term in clause if term in self._postings}
        return len(matches), [
            Match(position, scores[position], ("exact-name",) if position in named else self._reasons(position, terms))
            for position in matches[: max(limit, 0)]
        ]

    def _score(self, clauses: list[Clause], wanted: Effect | None) -> list[float]:
        """For each document, its relevance times its suitability."""
        relevance = [0.0] * len(self._documents)
        for clause in clauses:
            for position, gain in self._gains(clause).items():
                relevance[position] += gain

        asked: dict[str, float] = {}
        for clause in clauses:
            for term, worth in clause.items():
                if term in self._postings:
                    for word in term.split():
                        if worth > asked.get(word, 0):
                            asked[word] = worth
        things = max(1, sum(not self._postings.keys().isdisjoint(clause) for clause in clauses))
        by_effect = self._suitability[wanted]
        suitability = by_effect.copy()
        aliased: dict[tuple[int, int], float] = defaultdict(float)
        for word, worth in asked.items():
            for position, share in self._name_shares.get(word, ()):
                suitability[position] += worth * share
            for alias, share in self._alias_shares.get(word, ()):
                aliased[alias] += worth * share
        for (position, number), share in aliased.items():
            # An alias is a query that the author foresaw: "render" is only half of "cancel the render".
            foreseen = min(1, len(self._documents[position].alias_terms[number]) / things)
            suitability[position] = max(suitability[position], by_effect[position] + share * foreseen)
        return list(map(mul, relevance, suitability))

    def _gains(self, clause: Clause) -> dict[int, float]:
        """What each document gains from a clause: once, by its best term."""
        found = [(worth, self._postings[term]) for term, worth in clause.items() if term in self._postings]
        if not found:
            return {}
        # A clause's terms mostly share one rarity: "make" is a rare word for a common thing, and a rare synonym must
        # not beat the common word that was asked for.
        own = max(clause.values())
        shared = self._rarity(sum([worth / own * postings.frequency for worth, postings in found]))
        groups = []
        for worth, postings in found:
            gain = worth * (0.7 * shared + 0.3 * self._rarity(postings.frequency))
            for field_weight, positions in postings.groups:
                if worth == own or field_weight >= STRONG_FIELD:
                    groups.append((gain * field_weight, positions))
        groups.sort(key=itemgetter(0))
        return {position: gain for gain, positions in groups for position in positions}

    def _shares(self, name: tuple[str, ...]) -> list[tuple[str, float]]:
        """Divide the worth of a name among its terms. The rare ones get more."""
        rarities = {term: self._rarity(self._postings[term].frequency) for term in name if term in self._postings}
        total = sum(rarities.values())
        return [(term, NAMED * rarity / total) for term, rarity in rarities.items()]

    def _rarity(self, frequency: float) -> float:
        return math.log(1 + len(self._documents) / (5 + frequency))

    def _holding(self, written: list[str], positions: Sequence[int]) -> list[int]:
        matches = list(positions) if written else []
        for word in {f" {word} " for word in written}:
            matches = [position for position in matches if word in self._documents[position].written]
        return matches

    def _reasons(self, position: int, terms: set[str]) -> tuple[str, ...]:
        held = self._documents[position].terms
        fields = 0
        for term in held.keys() & terms:
            fields |= held[term]
        return reasons(fields)


def _invert(documents: Sequence[Document]) -> dict[str, _Postings]:
    holders: dict[tuple[str, int], list[int]] = defaultdict(list)
    for position, document in enumerate(documents):
        for term_and_fields in document.terms.items():
            holders[term_and_fields].append(position)
    groups = defaultdict(list)
    for (term, fields), positions in holders.items():
        groups[term].append((weight(fields), positions))
    return {
        term: _Postings(math.fsum(worth * len(positions) for worth, positions in each), each)
        for term, each in groups.items()
    }
