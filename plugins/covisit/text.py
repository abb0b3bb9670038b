"""Users' ids and names, made fit to show on a page or in a terminal."""

import re

#: Python calls these printable, but they draw nothing: fillers, variation selectors and the blank of braille.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
#: After a character past ASCII, these belong to the spelling: of Persian, of emoji, and Chinese's wide space.
_SPELLING = "\u200c\u200d\ufe0f\u3000"


def _is_hidden(character: str) -> bool:
    return not character.isprintable() or bool(_BLANK.match(character))


def visible(text: str) -> str:
    """With an escape, such as \\x1b, for each character that would act, turn the text around or not show."""

    def shown(before: str, character: str) -> str:
        is_spelling = character in _SPELLING and not before.isascii() and before.isprintable()
        return ascii(character)[1:-1] if _is_hidden(character) and not is_spelling else character

    return "".join(map(shown, " " + text, text))


def label(text: str, most: int = 120) -> str:
    """Also with the spaces at its ends shown. A long one loses its middle, since ids tend to differ at the end."""
    if len(text) > most:
        text = f"{text[: most * 2 // 3]}…{text[-(most // 3) :]}"
    return re.sub("^ | $", r"\\x20", visible(text))


def spellings(typed: str) -> list[str]:
    """What someone may mean by an id: just that, or else that without the blanks that pasting left at its ends."""
    blanks = " " + "".join(filter(_is_hidden, typed))
    return list(dict.fromkeys([typed, typed.strip(blanks)]))
