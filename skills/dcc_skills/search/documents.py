"""What is searchable in a tool or a skill, and how much each part counts."""

import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import permutations
from typing import Any, Literal, NamedTuple

from dcc_skills.model import Skill, Tool
from dcc_skills.search.text import characters, unhumped, words
from dcc_skills.search.vocabulary import vocabulary

MAX_FIELD_CHARS = 8000
MAX_NAME_WORDS = 16
MAX_ALIASES = 100  # That count as names. Any more count only for their words.
MAX_SCHEMAS = 500  # Parameters and their nested parts, per tool.

NAME, ALIAS, SUMMARY, VALUE, PARAMETER, TAG, DETAIL, SKILL = (1 << bit for bit in range(8))
_FIELDS = {
    NAME: (0.9, "name"),
    ALIAS: (0.8, "alias"),
    SUMMARY: (0.55, "description"),
    VALUE: (0.45, "value"),
    PARAMETER: (0.4, "parameter"),
    TAG: (0.3, "tag"),
    DETAIL: (0.25, "description"),
    SKILL: (0.15, "skill"),
}
_SENTENCE_END = re.compile(r"(?<=[a-z)]{2})[.;]\s|\u3002|\n\n")

Effect = Literal["reads", "creates", "changes", "removes", "edits"]  # The last is any other edit.
_NAMED_EFFECTS: dict[str, Effect] = {"delete": "removes", "create": "creates", "set": "changes"}


class Document(NamedTuple):
    """The analysed text of one searchable thing. It belongs to no index, so it can be kept and reused."""

    names: tuple[str, ...]
    name_terms: tuple[str, ...]
    alias_terms: tuple[tuple[str, ...], ...]
    terms: dict[str, int]  # The fields that hold each term, as bits.
    written: str  # Each distinct word, with a space on either side.
    effect: Effect | None


def tool_document(tool: Tool, skill: Skill) -> Document:
    summary, *rest = _SENTENCE_END.split(tool.description[:MAX_FIELD_CHARS], maxsplit=1)
    fields = {
        ALIAS: list(tool.aliases),
        SUMMARY: [summary, *_strings([tool.metadata.get("intent")])],
        VALUE: [],
        PARAMETER: [],
        TAG: [skill.name, *tool.tags, tool.group or ""],
        DETAIL: rest,
        SKILL: [skill.description, skill.search_hint, *skill.aliases],
    }
    for field, text in _parameters(tool.input_schema):
        fields[field].append(text)
    # Such a skill is in every host, where its bare `resize` would claim "resize the chair". Its category completes it.
    is_general = skill.metadata.get("layer") == "infrastructure" and tool.short_name.isalpha()
    subject = "".join(skill.tags[:1]) if is_general else ""
    return _document((tool.name, tool.short_name), fields, "reads" if tool.read_only else "edits", subject)


def skill_document(skill: Skill) -> Document:
    fields = {
        ALIAS: [skill.search_hint, *skill.aliases],
        SUMMARY: [skill.description, *_strings([skill.metadata.get("intent")])],
        VALUE: [tool.short_name for tool in skill.tools],
        TAG: [*skill.tags, skill.dcc],
        DETAIL: [tool.description for tool in skill.tools],
    }
    return _document((skill.name,), fields, None)


@cache
def weight(fields: int) -> float:
    """What a term is worth in these fields: the best of them, and a little for each other one."""
    best, *others = sorted((worth for field, (worth, _) in _FIELDS.items() if fields & field), reverse=True)
    return best + 0.2 * sum(others)


@cache
def reasons(fields: int) -> tuple[str, ...]:
    return tuple(dict.fromkeys(reason for field, (_, reason) in _FIELDS.items() if fields & field))


def _document(
    names: tuple[str, ...], fields: dict[int, list[str]], effect: Effect | None, subject: str = ""
) -> Document:
    known = vocabulary()
    name = _name_terms(f"{names[-1]} {subject}")
    # Names put their words in any order: `uv_project` and `project_uvs`.
    terms = {pair: NAME for pair in map(" ".join, permutations(name, 2)) if pair in known}
    written: set[str] = set()
    for field, texts in {NAME: [names[-1]], **fields}.items():
        if not any(texts):
            continue
        field_words, field_terms = _analyse(" . ".join(texts)[:MAX_FIELD_CHARS])
        written.update(field_words)
        for term in field_terms:
            terms[term] = terms.get(term, 0) | field
    if effect == "edits" and name:
        effect = next((named for verb, named in _NAMED_EFFECTS.items() if known.means(name[0], verb)), effect)
    aliases = tuple(map(_name_terms, filter(None, fields[ALIAS][:MAX_ALIASES])))
    return Document(names, name, aliases, terms, f" {' '.join(written)} ", effect)


def _name_terms(name: str) -> tuple[str, ...]:
    known = vocabulary()
    stems = known.stems(words(unhumped(name[:MAX_FIELD_CHARS]))[:MAX_NAME_WORDS])
    return tuple(dict.fromkeys(term for term in stems if term not in known.filler))


@lru_cache(maxsize=32)  # The tools of a skill repeat its text.
def _analyse(text: str) -> tuple[list[str], set[str]]:
    known = vocabulary()
    parted = unhumped(text)
    written = words(parted) + characters(text)
    if parted != text:
        written += words(text)
    stems = known.stems(written)
    stems += [phrase for phrase, _ in known.phrases(stems)]
    return written, set(stems) - known.filler


def _parameters(schema: dict[str, Any] | None) -> Iterator[tuple[int, str]]:
    """The names, descriptions and allowed values in a schema, outermost first."""
    schemas: list[Any] = [schema]
    for part in schemas:
        if not isinstance(part, dict):
            continue
        inner = [part["items"]] if "items" in part else []
        for key, value in part.items():
            if key == "description" and isinstance(value, str):
                yield DETAIL, value
            elif key == "enum" and isinstance(value, list):
                yield VALUE, " ".join(_strings(value))
            elif key == "const" and isinstance(value, str):
                yield VALUE, value
            elif key == "properties" and isinstance(value, dict):
                yield PARAMETER, " ".join(_strings(value))
                inner += value.values()
            elif key == "$defs" and isinstance(value, dict):
                inner += value.values()
            elif key in ("anyOf", "oneOf", "allOf") and isinstance(value, list):
                inner += value
        schemas += inner[: MAX_SCHEMAS - len(schemas)]


def _strings(values: Iterable[object]) -> list[str]:
    return [value for value in values if isinstance(value, str)]
