"""A plan as SVG: which core takes which tiles, how evenly, and what fills local memory."""

import colorsys
import textwrap
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any
from xml.sax.saxutils import escape

_WIDTH = 760
_MARGIN = 20
_GRID = 400, 200
_SIDE = 480
_MAX_GRID_LINES = 48
_MAX_KERNELS = 16
_INK, _FAINT, _EMPTY = "#1f2933", "#616e7c", "#e4e7eb"
_USE_COLOURS = ("#4477aa", "#ee6677", "#228833", "#ccbb44", "#aa3377")


def _colour(core: int) -> str:
    """Steps of the golden angle keep neighbours apart."""
    channels = colorsys.hls_to_rgb((0.58 + core * 0.381966) % 1, 0.68, 0.5)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)


def _text(x: float, y: float, words: str, colour: str = _FAINT, more: str = "") -> str:
    printable = "".join(c if c.isprintable() else " " for c in words)
    return f'<text x="{x:.1f}" y="{y:.1f}" fill="{colour}" {more}>{escape(printable)}</text>'


def _box(x: float, y: float, width: float, height: float, colour: str, title: str = "") -> str:
    tip = f"<title>{escape(title)}</title>" if title else ""
    return f'<rect x="{x:.2f}" y="{y:.2f}" width="{width:.2f}" height="{height:.2f}" fill="{colour}">{tip}</rect>'


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _size(count: float) -> str:
    unit = min(max(int(count).bit_length() - 1, 0) // 10, 4)
    return f"{count / 1024**unit:.4g} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[unit]}"


def _shares(kernel: dict[str, Any], rows: int, columns: int) -> Iterator[tuple[int, int, int]]:
    """Each core's tiles, as ranges of their row-major numbers."""
    cores = kernel["tiling_data"]["usedCoreNum"]
    if kernel["template"] == "group" and kernel["is_scan"]:
        # Blocks go to the cores in turn. If there are too many to draw, each stripe represents several.
        stripes = min(rows * columns, max(2 * _MAX_GRID_LINES, cores))
        edges = [rows * columns * i // stripes for i in range(stripes + 1)]
    else:
        edges = list(accumulate(kernel["core_tiles"][:cores], initial=0))
    return ((i % cores, first, end) for i, (first, end) in enumerate(pairwise(edges)))


def _tile_grid(kernel: dict[str, Any], left: float, top: float) -> Iterator[str]:
    data = kernel["tiling_data"]
    rows, columns = data["aLoopCntTotal"], data["rLoopCntTotal"]
    width, height = _GRID[0] / columns, _GRID[1] / rows
    for core, first, end in _shares(kernel, rows, columns):
        while first < end:
            row, column = divmod(first, columns)
            down = max((end - first) // columns, 1) if column == 0 else 1
            along = min(end - first, columns - column)
            x, y = left + column * width, top + row * height
            yield _box(x, y, along * width, down * height, _colour(core), f"core {core}")
            if along * width >= 24 and down * height >= 14:
                middle = x + along * width / 2, y + down * height / 2 + 4
                yield _text(*middle, str(core), _INK, 'text-anchor="middle" class="core"')
            first += down * along
    for row in range(1, rows if rows <= _MAX_GRID_LINES else 0):
        yield _box(left, top + row * height - 0.25, _GRID[0], 0.5, "#ffffff")
    for column in range(1, columns if columns <= _MAX_GRID_LINES else 0):
        yield _box(left + column * width - 0.25, top, 0.5, _GRID[1], "#ffffff")
    yield _text(left, top - 8, "Tiles, coloured by core", _INK)
    chunks = f"{_counted(columns, 'R chunk')} of {data['rUbFactor']:,} along axis {data['rSplitIdx']}"
    yield _text(left + _GRID[0] / 2, top + _GRID[1] + 16, chunks, more='text-anchor="middle"')
    x, y = left - 8, top + _GRID[1] / 2
    chunks = f"{_counted(rows, 'A chunk')} of {data['aUbFactor']:,} along axis {data['aSplitIdx']}"
    yield _text(x, y, chunks, more=f'text-anchor="middle" transform="rotate(-90 {x} {y})"')


def _load(kernel: dict[str, Any], top: float) -> Iterator[str]:
    tiles, full, height = kernel["core_tiles"], _WIDTH - _MARGIN - _SIDE, 56
    maximum, pitch = max(*tiles, 1), full / len(tiles)
    minimum = min(filter(None, tiles), default=0)
    yield _text(
        _SIDE,
        top - 8,
        f"Tiles per core: {maximum:,}" if minimum == maximum else f"Tiles per core: {minimum:,} to {maximum:,}",
        _INK,
    )
    for core, count in enumerate(tiles):
        x, bar = _SIDE + core * pitch, height * count / maximum
        yield _box(x, top, pitch * 0.8, height, _EMPTY)
        yield _box(x, top + height - bar, pitch * 0.8, bar, _colour(core), f"core {core}: {_counted(count, 'tile')}")
    yield _text(_SIDE, top + height + 15, f"{sum(map(bool, tiles))} of {_counted(len(tiles), 'core')} at work")


def _memory(kernel: dict[str, Any], top: float) -> Iterator[str]:
    used, capacity, full = kernel["local_bytes"], kernel["local_capacity"], _WIDTH - _MARGIN - _SIDE
    yield _text(_SIDE, top - 8, f"Local memory: {_size(used)} of {_size(capacity)}", _INK)
    yield _box(_SIDE, top, full, 16, _EMPTY)
    x = float(_SIDE)
    for i, (name, count) in enumerate(kernel["local_uses"].items()):
        width, colour = full * count / max(used, capacity), _USE_COLOURS[i % len(_USE_COLOURS)]
        yield _box(x, top, width, 16, colour, f"{name}: {count:,} bytes")
        yield _box(_SIDE, top + 25 + 16 * i, 9, 9, colour)
        yield _text(_SIDE + 15, top + 34 + 16 * i, f"{name}: {_size(count)}")
        x += width


def _notes(kernel: dict[str, Any]) -> list[str]:
    shape = " x ".join(map(str, kernel["tiling_data"].get("axisShape", ())))
    notes = [
        f"Axes {kernel['pattern']} {shape}".rstrip()
        + f". It reads {_size(kernel['bytes_read'])} and writes {_size(kernel['bytes_written'])}.",
        *(f"{reason[0].upper()}{reason[1:]}." for reason in kernel["reasons"]),
        *(f"{cut['value']} comes through {_size(cut['bytes'])} of memory: {cut['reason']}." for cut in kernel["cuts"]),
    ]
    return [line for note in notes for line in textwrap.wrap(note, 112)]


def draw(kernels: list[dict[str, Any]], breaks: list[tuple[int, str]]) -> str:
    """Each break comes with the number of kernels that run before it."""
    parts: list[str] = []
    top = _MARGIN + 10

    def draw_breaks(texts: list[str]) -> None:
        nonlocal top
        more = [f"And {len(texts) - _MAX_KERNELS} more breaks."] if len(texts) > _MAX_KERNELS else []
        for text in texts[:_MAX_KERNELS] + more:
            lines = textwrap.wrap(text, 110)
            parts.append(_box(_MARGIN - 8, top - 14, 4, 17 * len(lines) + 4, _USE_COLOURS[1]))
            parts.extend(_text(_MARGIN, top + 17 * i, line, _INK) for i, line in enumerate(lines))
            top += 17 * len(lines) + 19

    for place, kernel in enumerate(kernels[:_MAX_KERNELS]):
        draw_breaks([text for after, text in breaks if after == place])
        title = f"{kernel['name']} on {kernel['platform']}: {kernel['template']} template"
        parts.append(
            _text(
                _MARGIN,
                top,
                ", ".join(filter(None, [title, kernel["form"]])),
                _INK,
                'font-size="15" font-weight="bold"',
            )
        )
        for line in _notes(kernel):
            top += 17
            parts.append(_text(_MARGIN, top, line))
        if kernel["template"] != "empty":
            top += 34
            parts += [*_tile_grid(kernel, _MARGIN + 20, top), *_load(kernel, top), *_memory(kernel, top + 110)]
            top += _GRID[1] + 16
        top += 36
    draw_breaks([text for after, text in breaks if after >= min(len(kernels), _MAX_KERNELS)])
    if len(kernels) > _MAX_KERNELS or not kernels:
        parts.append(
            _text(_MARGIN, top, f"And {len(kernels) - _MAX_KERNELS} more kernels." if kernels else "No kernels.")
        )
        top += 36
    size = f'width="{_WIDTH}" height="{top - 20}"'
    font = 'font-family="sans-serif" font-size="12"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {_WIDTH} {top - 20}" {font}>'
    return "\n".join([head, f'<rect {size} fill="#ffffff"/>', *parts, "</svg>\n"])
