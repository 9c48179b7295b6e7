"""A person's own films: their export, and their notes on top of it.

The page always wins. An export does not say whether a rating in it is newer than the page's.
"""

from collections.abc import Iterable, Iterator, Set
from typing import Any

from msgspec.structs import replace

from gossipknn.data.catalog import Catalog, Film
from gossipknn.data.matching import find_films, match_film, might_be, new_film
from gossipknn.data.personal import Personal
from gossipknn.data.titles import item_naming, natural_title
from gossipknn.errors import InputError
from gossipknn.personal.state import Annotation, Exported, State

STARS = tuple(halves / 2 for halves in range(1, 11))
_SUGGESTIONS = 5


class Collection:
    def __init__(self, state: State) -> None:
        self.state = state

    @property
    def profile(self) -> dict[str, float]:
        """Private films too."""
        profile = {item: rating.stars for item, rating in self.state.exported.rows.items()}
        for item, note in self.state.notes.rows.items():
            if note.stars:
                profile[item] = note.stars
            elif note.stars == 0:
                profile.pop(item, None)
        return profile

    @property
    def shared_profile(self) -> dict[str, float]:
        private = self.private
        return {item: stars for item, stars in self.profile.items() if item not in private}

    @property
    def private(self) -> dict[str, Annotation]:
        return {item: note for item, note in self.state.notes.rows.items() if note.is_private}

    @property
    def seen(self) -> frozenset[str]:
        """Films with no rating that are not to be recommended. They are never shared."""
        known = {*self.state.exported.rows, *self.state.watched.rows}
        return frozenset(known.union(self.on("seen"), self.on("dismissed")) - self.profile.keys())

    @property
    def films(self) -> dict[str, Film]:
        """Every film that is in the export, or has a note."""
        noted = {item: note.film for item, note in self.state.notes.rows.items()}
        exported = {item: rating.film for item, rating in self.state.exported.rows.items()}
        return {**noted, **self.state.watched.rows, **exported}

    def on(self, shelf: str) -> list[str]:
        return [item for item, note in self.state.notes.rows.items() if note.shelf == shelf]

    def note_of(self, item: str, film: Film) -> Annotation:
        exported = self.state.exported.rows.get(item)
        return self.state.notes.rows.get(item) or Annotation(film, exported.key if exported else "")

    def change(self, item: str, film: Film, **changes: Any) -> None:
        """Set some fields of a film's `Annotation`, and leave the others as they are."""
        note = replace(self.note_of(item, film), **changes)
        if note.stars and note.stars not in STARS:
            raise InputError(f"{note.stars:g} is no rating: give from 0.5 to 5 stars, in halves")
        if note.stars == 0 and item not in self.state.exported.rows:
            note = replace(note, stars=None)
        if "is_private" in changes:
            note = replace(note, held_for="")
        with self.state.transaction():
            self.state.notes.update(
                {item: None if note == Annotation(note.film, note.key) else note}
            )

    def keep_private(self, titles: Iterable[str]) -> None:
        """A title that fits no one film is an error, as the film that was meant would be shared."""
        films = self.films
        for item in [_own_film(films, title) for title in titles]:
            self.change(item, films[item], is_private=True)

    def take_export(self, export: Personal, keep: Set[str] = frozenset()) -> None:
        """Replace the last export, but for the items to `keep`. Notes follow their films."""
        state, naming = self.state, item_naming(export.catalog)
        same_ids = naming == state.naming
        succession = _Succession(state, export, same_ids)
        exported = {
            item: Exported(export.films[item], stars, succession.key_of[item])
            for item, stars in export.profile.items()
        }
        exported |= {item: state.exported.rows[item] for item in keep}
        notes: dict[str, Annotation] = {}
        for item, note in succession.notes():
            notes[item] = _merged(notes[item], note) if item in notes else note
        # A rating that stays under its old id must not be left without its mark.
        notes = {item: note for item, note in state.notes.rows.items() if item in keep} | notes
        with state.transaction():
            state.naming = naming
            state.exported.replace(exported)
            state.watched.replace({**(state.watched.rows if keep else {}), **export.seen})
            state.notes.replace(notes)
            if not same_ids:
                state.archive.replace({})


class _Succession:
    """Which film of a new export, perhaps under a new catalog, is which of the last one."""

    def __init__(self, state: State, export: Personal, same_ids: bool) -> None:
        self._state, self._same_ids = state, same_ids
        self._rated, self._known = export.films, {**export.seen, **export.films, **export.catalog}
        self.key_of = {entry.item: entry.key for entry in export.entries if entry.item}
        self._item_of = {entry.key: None for entry in export.entries} | {
            entry.key: entry.item for entry in export.entries if entry.item
        }
        self._key_by_title = {entry.film.title: entry.key for entry in export.entries}
        before = state.exported.rows
        old = set(before) if same_ids else {self._item_of.get(one.key) for one in before.values()}
        self._arrivals = {item: film for item, film in export.films.items() if item not in old}

    def notes(self) -> Iterator[tuple[str, Annotation]]:
        for old_item, note in self._state.notes.rows.items():
            key = note.key or self._key_by_title.get(note.film.title, "")
            item = self._by_key(old_item, key) or self._by_title(old_item, note.film)
            film, key = self._known.get(item, note.film), self.key_of.get(item, key)
            yield item, replace(note, film=film, key=key)
            if note.is_private:
                held = Annotation(film, is_private=True, held_for=note.held_for or note.film.title)
                for other in self._suspects(old_item, item, note):
                    yield other, replace(held, film=self._rated[other], key=self.key_of[other])

    def _by_key(self, item: str, key: str) -> str | None:
        """A home-made table may number its rows anew, so a key cannot lead to another old film."""
        heir = self._item_of.get(key)
        if self._same_ids and (item in self._rated or heir in self._state.exported.rows):
            return None
        return heir

    def _by_title(self, item: str, film: Film) -> str:
        if item in self._known and (self._same_ids or self._known[item].title == film.title):
            return item
        match = match_film(self._known, film.title)
        if match.item and match.is_sure:
            return match.item
        return item if self._same_ids or not film.year else new_film(film.title)[0]

    def _suspects(self, old_item: str, item: str, note: Annotation) -> list[str]:
        """The other rated films that a private one may have become."""
        if item in self._rated and (item == old_item or not self._same_ids):
            return []
        suspects = might_be(note.film, self._arrivals)
        if old_item in self._state.exported.rows and (heir := self._item_of.get(note.key)):
            suspects.append(heir)
        elif old_item in self._state.exported.rows and note.key not in self._item_of:
            # It has just gone, and its new title may be nothing like the old.
            year = note.film.year
            suspects += (
                other
                for other, film in self._arrivals.items()
                if not (year and film.year) or abs(film.year - year) <= 1
            )
        return suspects


def _merged(one: Annotation, other: Annotation) -> Annotation:
    """Two notes that turn out to be of one film. A private mark outranks a doubt."""
    marks = [note for note in (one, other) if note.is_private]
    return replace(
        one,
        stars=other.stars if one.stars is None else one.stars,
        shelf=one.shelf or other.shelf,
        is_private=bool(marks),
        held_for=min((note.held_for for note in marks), default=""),
    )


def _own_film(films: Catalog, title: str) -> str:
    if item := match_film(films, title).item:
        return item
    near = "; ".join(
        f"{natural_title(films[item].title)}, id {item}"
        for item in find_films(films, title, _SUGGESTIONS)
    )
    raise InputError(
        f"no one film of yours is called {title!r}, so nothing was shared: give --private its"
        " whole title and year" + (f", or its id. It may be {near}" if near else "")
    )
