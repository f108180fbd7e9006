"""The show that an episode's title belongs to, for titles like `Show: Season 2: Name (Episode 3)`.

Colons and numbers are the same in every language, so words are needed only where numbers are missing.
"""

import re
from collections import Counter

_COLON = re.compile(r"\s*(?::[\u200e\u200f]?\s|：)\s*")
_INVISIBLE = dict.fromkeys(map(ord, "\u200e\u200f\u202a\u202b\u202c\ufeff")) | {0xA0: " "}
_LETTER = r"(?=[^()]*[^\W\d])"
_EPISODE = re.compile(
    rf"[(（]{_LETTER}(?!part|teil|vol)[^\d()]{{0,14}}\d{{1,4}}[^\d()]{{0,9}}[)）]$", re.IGNORECASE
)
_NUMBERED = re.compile(rf"{_LETTER}\D{{0,30}}\d\d?\D{{0,12}}")
_SEASON = re.compile(
    r"(\d+\S* )?(seasons?|series|staffel|temporada|saison|stagione|seizoen|s[äæe]s[oó]ng?|sezon(ul)?|kausi|"
    r"évad|řada|musim|сезон|シーズン|시즌)( ?\d+| one| two| three)?|第\s*\w+\s*季|"
    r"limited series|mini-?s+[eé]ri[ea]l?s?|s[eé]rie limit[aé]\w+|"
    r"リミテッドシリーズ|리미티드 시리즈|迷你[剧劇]集?",
    re.IGNORECASE,
)


def shows_of(titles: list[str]) -> list[str]:
    """Each of some distinct titles' show. A film keeps its whole title, even if it opens like another's."""
    titles = [title.translate(_INVISIBLE) for title in titles]
    parts = [_COLON.split(title) for title in titles]
    seasons = list(map(_season, parts))
    episodes = Counter(tuple(own[: at + 1]) for own, at in zip(parts, seasons, strict=True) if at)
    shows = []
    for title, own, at in zip(titles, parts, seasons, strict=True):
        if len(own) > 1 and _EPISODE.search(title):
            at = at or max(len(own) - 2, 1)
        elif at and not (_SEASON.fullmatch(own[at]) or _NUMBERED.fullmatch(own[-1])):
            # `Saga: Chapter 3: The End` is a film, unless that chapter has other episodes.
            at = at if episodes[tuple(own[: at + 1])] > 1 else None
        shows.append(title[: list(_COLON.finditer(title))[at - 1].start()] if at else title)
    return shows


def _season(parts: list[str]) -> int | None:
    """Which part, between the first and the last, names a season."""
    middle = range(1, len(parts) - 1)
    return next(
        (at for pattern in (_SEASON, _NUMBERED) for at in middle if pattern.fullmatch(parts[at])), None
    )
