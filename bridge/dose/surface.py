"""The dose on a solid's planes and surface: its extremes, and its map along and around the organ."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Iterator
from functools import reduce

import numpy as np

from bridge.dose.contours import Solid
from bridge.dose.dvh import Floats
from bridge.dose.grid import Patch, interpolated, locate, mix, single, usual_step_mm
from bridge.dose.ragged import Indices, batches, expand, members, pick
from bridge.dose.scanlines import at_crossing, crossed, in_order
from bridge.dose.spatial import DoseMap

RAYS = 360
_BATCH = 1 << 14
# Of this many places, a sample is searched first, which rules most of the others out.
_MANY_PLACES = 5000
_Some = Indices | slice
_ALL, _SAMPLE = slice(None), slice(None, None, 13)


def _widened(
    ends_gy: tuple[float, float], batches_gy: Iterable[tuple[Indices, Floats]]
) -> tuple[float, float]:
    least, most = ends_gy
    for _, dose_gy in batches_gy:
        least, most = float(dose_gy.min(initial=least)), float(dose_gy.max(initial=most))
    return least, most


class Extremes:
    """The places where a bilinear dose can be least or greatest within each plane's polygons.

    They are the grid's nodes inside, the vertices, and the points where an edge crosses a line of the grid.
    """

    def __init__(self, patch: Patch, solid: Solid) -> None:
        self._patch, self._solid = patch, solid
        loops, plane = solid.loops, solid.plane_of_vertex
        next_x, next_y = loops.next_mm
        (column, u), (row, v) = locate(patch.x_mm, loops.x_mm), locate(patch.y_mm, loops.y_mm)
        x_edge, x_line = crossed(column, loops.following(column))
        y_edge, y_line = crossed(row, loops.following(row))
        vertex: _Some = _ALL
        if (bounds := solid.bounding_edges) is not None:
            vertex = np.union1d(np.flatnonzero(bounds), loops.following(np.arange(len(bounds)))[bounds])
            x_edge, x_line = x_edge[bounds[x_edge]], x_line[bounds[x_edge]]
            y_edge, y_line = y_edge[bounds[y_edge]], y_line[bounds[y_edge]]
        y_mm = at_crossing(loops.y_mm, next_y, loops.x_mm, next_x, x_edge, patch.x_mm[x_line + 1])
        x_mm = at_crossing(loops.x_mm, next_x, loops.y_mm, next_y, y_edge, patch.y_mm[y_line + 1])
        (row_on_x, v_on_x), (column_on_y, u_on_y) = locate(patch.y_mm, y_mm), locate(patch.x_mm, x_mm)
        on_x, on_y = np.ones(len(x_edge), np.float32), np.ones(len(y_edge), np.float32)
        self._plane = np.concatenate([plane[vertex], pick(plane, x_edge), pick(plane, y_edge)])
        self._node = np.concatenate([row[vertex], row_on_x, y_line]) * len(patch.x_mm)
        self._node += np.concatenate([column[vertex], x_line, column_on_y])
        self._u, self._v = (
            np.concatenate([u[vertex], on_x, u_on_y]),
            np.concatenate([v[vertex], v_on_x, on_y]),
        )

        # Runs of nodes inside: each one's plane, its first node on that plane, and its count.
        order = in_order(pick(plane, y_edge) * len(patch.y_mm) + y_line, x_mm)
        ends = pick((y_line + 1) * len(patch.x_mm) + column_on_y + 1, order)
        self._runs = (
            pick(plane, y_edge[order[::2]]),
            ends[::2],
            (ends[1::2] - ends[::2]).clip(0, len(patch.x_mm)),
        )

    def _doses_gy(
        self, levels_mm: Floats, places: _Some = _ALL, runs: _Some = _ALL
    ) -> Iterator[tuple[Indices, Floats]]:
        """The places' planes and doses, in batches. Levels come in rows, one for each plane; so do doses."""
        dose_gy, size = self._patch.dose_gy, math.ceil(2 * _BATCH / len(levels_mm))
        cells, shares = locate(self._patch.z_mm, levels_mm)
        cells *= dose_gy[0].size
        planes, nodes, u, v = self._plane[places], self._node[places], self._u[places], self._v[places]
        for start in range(0, len(planes), size):
            plane = planes[part := slice(start, start + size)]
            node, w = cells.take(plane, axis=1, mode="wrap"), shares.take(plane, axis=1, mode="wrap")
            node += nodes[part]
            yield plane, interpolated(dose_gy, node, u[part], v[part], w)
        planes, firsts, counts = (each[runs] for each in self._runs)
        for batch in batches(counts, size) if counts.any() else ():
            plane, count = planes[batch], counts[batch]
            node, w = cells[:, plane].repeat(count, axis=1), shares[:, plane].repeat(count, axis=1)
            node += members(firsts[batch], count)
            yield plane.repeat(count), mix(pick(dose_gy, node), pick(dose_gy[1:], node), w)

    def overall_gy(self) -> tuple[float, float]:
        """Find the least and the greatest dose in the solid, its surface included.

        Along z the dose is linear between the grid's planes, so those and the slabs' faces suffice.
        """
        patch, solid = self._patch, self._solid
        first = patch.z_mm.searchsorted(solid.bottom_mm, "right") - 1
        last = patch.z_mm.searchsorted(solid.top_mm)
        levels = (first + np.arange(int((last - first).max()) + 1)[:, None]).clip(0, len(patch.z_mm) - 1)
        levels_mm = patch.z_mm[levels].clip(solid.bottom_mm, solid.top_mm)
        if len(self._plane) < _MANY_PLACES:
            return _widened((np.inf, -np.inf), self._doses_gy(levels_mm))
        ends_gy = _widened((np.inf, -np.inf), self._doses_gy(levels_mm, _SAMPLE, _SAMPLE))
        return _widened(ends_gy, self._doses_gy(levels_mm, *self._beside_nodes_beyond(ends_gy, levels)))

    def _beside_nodes_beyond(self, ends_gy: tuple[float, float], levels: Indices) -> tuple[Indices, Indices]:
        """The places and the runs that may pass these doses, since a node that they are mixed from does."""
        dose_gy = self._patch.dose_gy
        size, columns = dose_gy[0].size, dose_gy.shape[2]
        on_level = (dose_gy < ends_gy[0]) | (dose_gy > ends_gy[1])
        is_beyond = reduce(operator.ior, (on_level[level] for level in levels)).ravel()
        planes, firsts, counts = self._runs
        starts, beyond = planes * size + firsts, np.flatnonzero(is_beyond)
        runs = np.flatnonzero(beyond.searchsorted(starts + counts) > beyond.searchsorted(starts))
        for step in (1, columns):
            is_beyond = is_beyond[:-step] | is_beyond[step:]
        return np.flatnonzero(pick(is_beyond, self._plane * size + self._node)), runs

    def plane_peaks_gy(self) -> Floats:
        """Find the greatest dose on each contour plane."""
        peaks = np.full(len(self._solid.z_mm), -np.inf, np.float32)
        for plane, dose_gy in self._doses_gy(self._solid.z_mm[None]):
            np.maximum.at(peaks, plane, dose_gy[0])
        return peaks


def ray_angles() -> Floats:
    """The directions of a dose map, in radians from anterior to the patient's left.

    They lie off the axes, along which edges tend to run.
    """
    return (np.arange(RAYS) + 0.5) * (2 * np.pi / RAYS)


def dose_map(patch: Patch, solid: Solid, centre_x_mm: Floats, centre_y_mm: Floats) -> DoseMap:
    """The highest dose along rays from each plane's centroid, within the organ."""
    loops, plane = solid.loops, solid.plane_of_vertex
    angle = ray_angles()
    ray_x, ray_y = np.sin(angle), -np.cos(angle)

    # A ray and its opposite are one line, whose crossings pair up wherever the centroid lies.
    x, y = loops.x_mm - centre_x_mm[plane], loops.y_mm - centre_y_mm[plane]
    next_x, next_y = loops.following(x), loops.following(y)
    before = np.floor(np.arctan2(x, -y) * (RAYS / (2 * np.pi)) + 0.5).astype(np.intp)
    turn = (loops.following(before) - before + RAYS // 2) % RAYS - RAYS // 2
    # A whole turn more keeps the lines positive, and tables of three turns spare a division for each.
    edge, line = crossed(before + RAYS, before + RAYS + turn)
    turns = np.arange(3 * RAYS) % (RAYS // 2)
    run_x, run_y = next_x - x, next_y - y
    slant = pick(ray_x[turns], line) * pick(run_y, edge) - pick(ray_y[turns], line) * pick(run_x, edge)
    slant[np.abs(slant) <= 1e-12] = np.inf
    # One axis for all lines, so that one sort puts the crossings in order.
    farthest_mm = math.ceil(np.abs(x).max() + np.abs(y).max())
    span_mm = 2 * farthest_mm + 1
    keys = (pick(x * run_y - y * run_x, edge) / slant).clip(-farthest_mm, farthest_mm)
    keys += pick(turns * float(span_mm), line)
    keys += pick(plane * float(RAYS * span_mm), edge)
    keys.sort()
    lines = np.rint(keys[::2] / span_mm)
    near_mm, far_mm = keys[::2] - lines * span_mm, keys[1::2] - lines * span_mm
    ahead, behind = np.flatnonzero(far_mm > 1e-6), np.flatnonzero(near_mm < -1e-6)
    ray = np.concatenate([pick(lines, ahead), pick(lines, behind) + RAYS // 2]).astype(np.intp)
    near_mm, far_mm = (
        np.concatenate([pick(near_mm, ahead), -pick(far_mm, behind)]).clip(0, np.inf),
        np.concatenate([pick(far_mm, ahead), -pick(near_mm, behind)]),
    )
    length_mm = far_mm - near_mm
    if not (is_organ := length_mm > 1e-6).all():
        ray, near_mm, length_mm = ray[is_organ], near_mm[is_organ], length_mm[is_organ]

    peaks_gy = np.full(len(solid.z_mm) * RAYS, -np.inf, np.float32)
    planes_gy, (_, rows, columns) = patch.planes(solid.z_mm), patch.dose_gy.shape
    steps = np.ceil(
        length_mm / (np.clip(min(usual_step_mm(patch.x_mm), usual_step_mm(patch.y_mm)), 1, 4) / 2)
    )
    counts, near_mm, step_mm = steps.astype(np.intp) + 1, single(near_mm), single(length_mm / steps)
    axes = [
        (nodes - nodes[0], single(centre_mm - nodes[0]), single(along))
        for nodes, centre_mm, along in ((patch.x_mm, centre_x_mm, ray_x), (patch.y_mm, centre_y_mm, ray_y))
    ]
    for batch in batches(counts, _BATCH) if len(ray) else ():
        at_plane = ray[batch] // RAYS
        direction = ray[batch] - at_plane * RAYS
        stretch, step = expand(np.zeros_like(at_plane), counts[batch])
        radius_mm = pick(near_mm[batch], stretch) + step.astype(np.float32) * pick(step_mm[batch], stretch)
        (column, u), (row, v) = (
            locate(nodes, pick(centre[at_plane], stretch) + radius_mm * pick(along[direction], stretch))
            for nodes, centre, along in axes
        )
        dose_gy = interpolated(planes_gy, (pick(at_plane * rows, stretch) + row) * columns + column, u, v)
        np.maximum.at(peaks_gy, pick(ray[batch], stretch), dose_gy)
    peaks_gy[np.isinf(peaks_gy)] = np.nan
    return DoseMap(solid.z_mm, np.degrees(angle), peaks_gy.reshape(-1, RAYS))
