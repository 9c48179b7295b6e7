"""How titles are written: their years, articles and other names, and the ids made from them."""

import hashlib
import heapq
import re
import unicodedata

from gossipknn.core.limits import MAX_NAME_LENGTH
from gossipknn.data.catalog import Catalog

_YEAR = re.compile(r"\((\d{4})(?:[-\u2013]\d{0,4})?\)$")
_BRACKETS = re.compile(r"\((?:a\.k\.a\.? )?([^()]*)\)")
# MovieLens files a title under its second word: "Matrix, The", "Buono, Il".
_ARTICLES = r"the|an?|l[aeo]s?|l['\u2019]|il|i|el|un[aeo]?|der|die|das|eine?|de[nt]?|het|en|os?"
_MOVED_ARTICLE = re.compile(rf"([^:]*), ({_ARTICLES})(:.*)?")
# In a whole entry: at the end of the title or of another name in brackets, or before a subtitle.
_FILED_NAME = re.compile(
    rf"(^|\((?:a\.k\.a\.? )?)([^()]+?), ((?=[A-Z])(?i:{_ARTICLES}))(?=$|\)| \(|:)"
)
_LEADING_ARTICLE = re.compile(r"^(the|an?) +(?=\S)")
_NOT_ALPHANUMERIC = bytes(code for code in range(128) if not chr(code).isalnum())
# Only Latin accents go: in other scripts, a mark makes another letter.
_LETTERS = dict.fromkeys(range(0x300, 0x370), "") | str.maketrans(
    {"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "\u0131": "i"}
)
_NAMING_FILMS = 100


def split_year(title: str) -> tuple[str, int | None]:
    """Take the year off the end of a title such as "Heat (1995)"."""
    title = title.strip()
    match = _YEAR.search(title, 1)
    return (title[: match.start()].rstrip(), int(match[1])) if match else (title, None)


def titled(title: str, year: int | None) -> str:
    return f"{title} ({year})" if year else title


def natural_title(title: str) -> str:
    """A title as people say it: "The Matrix (1999)" for "Matrix, The (1999)"."""

    def unfiled(name: re.Match[str]) -> str:
        return f"{name[1]}{name[3]}{' ' * name[3].isalpha()}{name[2]}"

    return _FILED_NAME.sub(unfiled, title) if ", " in title else title


def names_in(title: str) -> list[str]:
    """The names in "Seven (a.k.a. Se7en)": the whole, the main one, and each other one."""
    title = natural_title(title)
    return [title, _BRACKETS.sub("", title).strip() or title, *_BRACKETS.findall(title)]


def normalized(title: str) -> str:
    """A title without what sources differ on: case, accents, punctuation, a leading article."""
    text = title.casefold().strip()
    if moved := _MOVED_ARTICLE.fullmatch(text):
        text = f"{moved[2]} {moved[1]}{moved[3] or ''}"
    return letters_of(_LEADING_ARTICLE.sub("", text)) or text


def derived_id(title: str, year: int) -> str:
    """The id of a film outside the catalog, on which everyone who spells it alike agrees."""
    return f"{normalized(title)[: MAX_NAME_LENGTH - 5]}:{year}"


def item_naming(catalog: Catalog) -> str:
    """A short text that is equal for whole catalogs that give the same ids to the same films.

    Only the lowest ids count, so that adding new films to a catalog does not split its network.
    """
    if not catalog:
        return "none"
    items = heapq.nsmallest(_NAMING_FILMS, catalog, key=lambda item: (len(item), item))
    pairs = "\n".join(f"{item} {normalized(catalog[item].title)}" for item in items)
    return hashlib.sha256(pairs.encode()).hexdigest()[:8]


def letters_of(text: str) -> str:
    """Only the letters and digits, in lower case and without accents."""
    text = text.replace("&", "and")
    if text.isascii():  # Nine titles in ten, and ten times as quick.
        return text.encode().translate(None, _NOT_ALPHANUMERIC).lower().decode()
    text = unicodedata.normalize("NFKD", text).casefold().translate(_LETTERS)
    return "".join(letter for letter in text if unicodedata.category(letter)[0] in "LMN")
