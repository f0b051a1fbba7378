"""Seeded texts that exercise a tokenizer: scripts, emoji, code, white space and added tokens."""

import random
import unicodedata
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]

SENTENCES = [
    "They'll say it's the llama's hill; I'D rather WE'RE sure, don't you?",
    "Über den Fluß läuft ein Lama, très fâché, ¿por qué no? İstanbul'da ıslak.",  # noqa: RUF001
    "Маленькая лама идёт за стадом к воде. Το κοπάδι ανεβαίνει στον λόφο.",  # noqa: RUF001
    "小羊驼跟着羊群走到水边。ラマの子が丘を登ります。아기 라마가 언덕을 올라간다.",
    "يمشي اللاما الصغير إلى الماء ٣٤٥ مرة. הלמה הקטנה הולכת אל המים.",
    "छोटा लामा पहाड़ी पर चढ़ता है। ลามะตัวน้อยเดินขึ้นเขา Lạc đà nhỏ đi lên đồi.",
]
EMOJI = ["🦙", "😀", "👍🏽", "👩\u200d👩\u200d👧", "🇵🇪", "❤\ufe0f", "1\ufe0f\u20e3", "🫠", "✨"]
SPACES = [*" " * 6, *"\n\n\t\r\x0b\x0c\x1c\x85\xa0\u2003\u2028\u200b\u3000\ufeff\u2581\0", "\r\n"]
# Latin to Arabic, Indic, Thai, Hangul jamo, punctuation and symbols, kana, Han, Hangul, full-width
# forms, mathematical letters, emoji and rare Han.
BLOCKS = [
    *((0x20, 0x7F), (0xA0, 0x700), (0x900, 0xE00), (0xE00, 0xE80), (0x1100, 0x1200)),
    *((0x1E00, 0x2C00), (0x3000, 0x3100), (0x4E00, 0xA000), (0xAC00, 0xD7A4), (0xFF00, 0x10000)),
    *((0x1D400, 0x1D800), (0x1F300, 0x1FB00), (0x20000, 0x20400)),
]


def read_tree(pattern: str) -> str:
    return "".join(path.read_text(encoding="utf-8") for path in sorted(ROOT.glob(pattern)))


def prose() -> str:
    return read_tree("docs/*.md")


def code() -> str:
    return read_tree("tokenizer/**/*.cpp") + read_tree("tools/*/*.py")


def is_settled(character: str) -> bool:
    """Leaves out the letters, digits and marks that libraries' Unicode versions disagree over."""
    is_old = unicodedata.ucd_3_2_0.category(character) != "Cn"
    return is_old or unicodedata.category(character) == "So"


def varied(count: int, added_tokens: list[str], seed: int = 0) -> list[str]:
    rng = random.Random(seed)
    english, source = prose(), code()
    alphabets = [list(filter(is_settled, map(chr, range(*block)))) for block in BLOCKS]

    def excerpt(text: str, longest: int) -> str:
        start = rng.randrange(len(text))
        return text[start : start + rng.randint(1, longest)]

    makers: list[Callable[[], str]] = [
        lambda: excerpt(english, 120),
        lambda: excerpt(source, 200),
        lambda: excerpt(rng.choice(SENTENCES), 60),
        lambda: unicodedata.normalize("NFD", excerpt(rng.choice(SENTENCES), 30)),
        lambda: "".join(rng.choices(rng.choice(alphabets), k=rng.randint(1, 12))),
        lambda: "".join(rng.choices(EMOJI, k=rng.randint(1, 3))),
        lambda: "".join(rng.choices(SPACES, k=rng.randint(1, 5))),
        lambda: rng.choice(" \n\t-=*.a0") * rng.randint(1, 70),
        lambda: f"{rng.random() * 10 ** rng.randint(0, 12):,.{rng.randint(0, 6)}f}",
    ]
    if added_tokens:
        makers += [lambda: rng.choice(added_tokens), lambda: rng.choice(added_tokens)[:-1]]

    def text(index: int) -> str:
        if index % 500 == 499:  # one long word
            return "".join(rng.choices(rng.choice(["ab", "aeinst", " ", "-=", "ha"]), k=5000))
        return "".join(rng.choice(makers)() for _ in range(rng.randint(1, 6)))

    return ["", *map(text, range(count - 1))]
