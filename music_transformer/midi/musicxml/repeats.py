"""The order in which bars are played: repeats, endings, da capo, dal segno, coda and fine."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field

from music_transformer.errors import MusicTransformerError
from music_transformer.midi.musicxml.score import Bar

MAX_BARS = 50_000


@dataclass(eq=False)
class _Repeat:
    """A repeated passage, with its endings. `turn` is the pass that is being played."""

    first: int
    turns: int = 2
    turn: int = 1
    numbers: set[int] = field(default_factory=set)  # of its endings


@dataclass
class _Role:
    """What one bar does in the repeats."""

    ending_of: _Repeat | None = None
    passes: frozenset[int] = frozenset()
    closes: _Repeat | None = None


def playing_order(bars: list[Bar]) -> list[int]:
    """The index of each bar as it is played.

    After a da capo or a dal segno, a passage is played once, with its last ending. That needs no
    rule here: a repeat that is over stays at its last turn.
    """
    roles = _roles(bars)
    jumps = _jumps(bars)
    codas = [index for index, bar in enumerate(bars) if "coda" in bar.signs]
    to_coda = _coda_exits(bars, codas)
    closings = [index for index, role in enumerate(roles) if role.closes]
    order: list[int] = []
    index, coda, has_jumped = 0, None, False
    for _ in range(MAX_BARS + 1):
        if index >= len(bars):
            return order
        role = roles[index]
        if role.ending_of and role.ending_of.turn not in role.passes:
            index += 1
            continue
        order.append(index)
        repeat = role.closes
        if repeat and repeat.turn < repeat.turns:
            repeat.turn += 1
            _restart([inner for inner in roles[repeat.first : index] if inner.closes is not repeat])
            index = repeat.first
        elif has_jumped and "fine" in bars[index].signs and index not in jumps:
            return order
        elif coda is not None and index in to_coda:
            index, coda = coda, None
        elif index in jumps and _is_last_pass(index, roles, closings):
            target = jumps.pop(index)
            replayed = range(target, index + 1)
            _restart([roles[each] for each in replayed if "after-jump" in bars[each].signs])
            coda = codas[bisect_right(codas, index)] if codas and codas[-1] > index else None
            index, has_jumped = target, True
        else:
            index += 1
    raise MusicTransformerError(f"too long: with its repeats, it has over {MAX_BARS:,} bars")


def _restart(roles: list[_Role]) -> None:
    for role in roles:
        if role.closes:
            role.closes.turn = 1


def _is_last_pass(index: int, roles: list[_Role], closings: list[int]) -> bool:
    """A jump inside a repeated passage waits for the last pass, unless an ending holds it."""
    if roles[index].ending_of or not closings or closings[-1] < index:
        return True
    repeat = roles[closings[bisect_left(closings, index)]].closes
    return repeat is None or repeat.first > index or repeat.turn >= repeat.turns


def _roles(bars: list[Bar]) -> list[_Role]:
    """A closing sign goes back to its opening sign, or else to where the last repeat ended."""
    roles = [_Role(passes=passes) for passes in _ending_passes(bars)]
    opened: list[int] = []
    after_last = 0
    bracketed: _Repeat | None = None  # the repeat whose endings these bars are
    for index, (bar, role) in enumerate(zip(bars, roles, strict=True)):
        is_new_ending = "ending" in bar.signs
        if not role.passes or bracketed and is_new_ending and role.passes & bracketed.numbers:
            bracketed = None
        if "forward" in bar.signs:
            opened.append(index)
        if role.passes:
            if bracketed is None:
                bracketed = _Repeat(opened.pop() if opened else after_last)
            bracketed.numbers |= role.passes
            bracketed.turns = max(bracketed.turns, *role.passes)
            role.ending_of = bracketed
        if "backward" in bar.signs:
            times = bar.signs["backward"]
            if bracketed and not (opened and opened[-1] > bracketed.first):
                role.closes = bracketed
                # Bars that follow an ending which goes back are the next ending, bracket or none.
                leads_on = index + 1 < len(bars) and not roles[index + 1].passes
                is_only_ending = bracketed.numbers == role.passes
                extra_turn = max(role.passes) + 1 if leads_on and is_only_ending else 0
                bracketed.turns = max(bracketed.turns, times, extra_turn)
            else:
                role.closes = _Repeat(opened.pop() if opened else after_last, times)
        if role.closes or role.passes:
            after_last = index + 1
    _drop_endings_without_repeat(roles)
    return roles


def _drop_endings_without_repeat(roles: list[_Role]) -> None:
    """Endings that no repeat sign serves are played through, so that no music is lost."""
    closed = {role.closes for role in roles}
    for role in roles:
        if role.ending_of not in closed:
            role.ending_of = None
        elif role.ending_of:
            role.ending_of.turns = min(role.ending_of.turns, max(role.ending_of.numbers) + 1)


def _ending_passes(bars: list[Bar]) -> list[frozenset[int]]:
    """For each bar, the numbers of the ending that it is under.

    An ending that goes back lasts until its repeat sign, even where its bracket stops short of it.
    """
    passes: list[frozenset[int]] = [frozenset()] * len(bars)
    starts = [index for index, bar in enumerate(bars) if "ending" in bar.signs]
    for start, following in zip(starts, [*starts[1:], len(bars)], strict=False):
        span = range(start, following)
        stops = (i for i in span if {"ending-stop", "backward"} & bars[i].signs.keys())
        last = next(stops, start)
        next_numbers = bars[following].signs["ending"] if following < len(bars) else ()
        reaches_next = next_numbers and 1 not in next_numbers
        if reaches_next and "backward" in bars[following - 1].signs:
            last = following - 1
        passes[start : last + 1] = [bars[start].signs["ending"]] * (last + 1 - start)
    return passes


def _jumps(bars: list[Bar]) -> dict[int, int]:
    """Where each da capo and dal segno leads."""
    jumps = {}
    segnos: dict[str, int] = {}
    latest_segno = None
    for index, bar in enumerate(bars):
        if "segno" in bar.signs:
            segnos.setdefault(bar.signs["segno"], index)
            latest_segno = index
        if "dacapo" in bar.signs:
            jumps[index] = 0
        elif "dalsegno" in bar.signs and latest_segno is not None:
            jumps[index] = segnos.get(bar.signs["dalsegno"], latest_segno)
    return jumps


def _coda_exits(bars: list[Bar], codas: list[int]) -> set[int]:
    """The bars after which the coda follows. Of two bare coda signs, the first is the exit."""
    exits = {index for index, bar in enumerate(bars) if "tocoda" in bar.signs}
    return exits or {index - 1 for index in codas[:-1]}
