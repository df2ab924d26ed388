"""Spoils valid inputs a little, which reaches deeper into a parser than random ones do."""

import copy
import re

PIECES = [
    *"\\/'\"`{}[]()<>$@*?!&|#%:;,.-+=~^_ \t\r\n\0\x7f\x85\u2028\ufeff²٣İß\U0001f600",
    *("{{", "}}", "..", "${", "- ", ": ", "---\n", "\n  ", "&a ", "*a", "<<: ", "? ", "!!binary ", "!!set ", "!!int "),
    *("0", "-1", "60", "1e999", ".nan", "0x", "9" * 20, "9" * 5000, "null", "true", "[]", "{}", "2027-02-30", "L", "W"),
    *("\\ud800", "\\u0000", "%ff", "://[", "a" * 300, "[" * 1200, "(" * 120),
]
VALUES = [
    *(None, True, False, 0, -1, 1.5, 1e308, 2**31, 2**63, 2**64, -(2**63) - 1, 10**400, "", " ", "\0", "²", "a" * 5000),
    *([], {}, [None], [[]], [{}], [""], {"": None}, {"a": {}}, {"type": []}, {"$ref": "#"}, "9" * 5000),
]


def text(random, seed):
    parts = re.findall(r"\w+|\W", seed)
    for _ in range(random.choice((1, 1, 2, 4))):
        at = random.randint(0, len(parts))
        parts[at : at + random.choice((0, 1, 1, 3))] = random.choice(
            ([], [random.choice(PIECES)], [random.choice(PIECES)], random.sample(parts, min(2, len(parts))))
        )
    return "".join(parts)


def binary(random, seed):
    data = bytearray(seed)
    for _ in range(random.choice((1, 1, 2, 4))):
        at = random.randint(0, len(data))
        data[at : at + random.choice((0, 1, 1, 4))] = random.randbytes(1) * random.choice((0, 1, 1, 1, 4, 1100))
    return bytes(data)


def value(random, seed):
    """Change, replace or remove one or two parts of a JSON value."""
    root = [copy.deepcopy(seed)]
    for _ in range(random.choice((1, 1, 2))):
        places = list(_places(root))
        holder, key = random.choice(places)
        roll = random.random()
        if roll < 0.4 and isinstance(holder[key], str):
            holder[key] = text(random, holder[key])
        elif roll < 0.85 or holder is root:
            holder[key] = copy.deepcopy(random.choice(VALUES))
        elif roll < 0.92:
            other, name = random.choice(places)
            holder[key] = copy.deepcopy(other[name])
        else:
            del holder[key]
    return root[0]


def _places(holder):
    for key in list(holder) if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])
