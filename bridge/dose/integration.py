"""Integrals of a trilinear dose over a solid: the mean exactly, and the DVH and moments by small boxes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from bridge.dose.contours import Solid
from bridge.dose.dvh import Dvh, Floats
from bridge.dose.grid import Patch, corners, interpolated, locate, mix, single, usual_step_mm
from bridge.dose.ragged import Indices, batches, expand, pick
from bridge.dose.scanlines import Strips

_BATCH = 1 << 15
_NODES_AT_ONCE = 1 << 17
# A box costs as much as averaging this many nodes through a layer.
_NODES_FOR_A_BOX = 16
_SLIVER_MM = 1e-9
# As a share of the highest dose, the mean bend along z that marks the edge of a field.
_SHARP_BEND = 0.02
_UNITS = 1 << 32
_LEAST_BINS = 1000
# Lifts a dose that is a rounding error under a bin's edge onto it.
_NUDGE = 1 + 1e-6


def subdivided(nodes_mm: Floats, size_mm: float, low_mm: float, high_mm: float) -> Floats:
    """The nodes, with each cell cut into equal parts of about `size_mm`, between two bounds."""
    starts_mm, widths_mm = nodes_mm[:-1], nodes_mm[1:] - nodes_mm[:-1]
    parts = np.maximum(np.ceil(widths_mm / size_mm - 0.25), 1)
    steps = widths_mm / parts
    first = np.minimum(np.maximum(np.floor((low_mm - starts_mm) / steps), 0), parts - 1)
    last = np.minimum(np.ceil((high_mm - starts_mm) / steps), parts)
    cell, part = expand(first.astype(np.intp), np.maximum(last - first, 1).astype(np.intp))
    return np.concatenate([starts_mm[cell] + part * steps[cell], nodes_mm[-1:]])


def _cells(cuts_mm: Floats, low_mm: Floats, high_mm: Floats) -> tuple[Indices, Indices]:
    """The first cell between the cuts that each stretch lies in, and how many it does."""
    first = cuts_mm[1:-1].searchsorted(low_mm, "right")
    return first, np.maximum(cuts_mm[1:-1].searchsorted(high_mm) + 1 - first, 0)


def _pieces(
    cuts_mm: Floats, low_mm: Floats, high_mm: Floats, cells: tuple[Indices, Indices] | None = None
) -> tuple[Indices, Indices, Floats, Floats]:
    """Stretches divided at the cuts: each piece's stretch, cell, middle and length."""
    stretch, cell = expand(*(cells or _cells(cuts_mm, low_mm, high_mm)))
    start = np.maximum(pick(cuts_mm, cell), pick(low_mm, stretch))
    length = np.minimum(pick(cuts_mm[1:], cell), pick(high_mm, stretch))
    length -= start
    start += length / 2
    return stretch, cell, start, length


class _Layers:
    """Ascending stretches of z, through each of which values at a patch's nodes are averaged."""

    def __init__(self, z_mm: Floats, bottom_mm: Floats, top_mm: Floats) -> None:
        layer, cell, middle_mm, depth_mm = _pieces(z_mm, bottom_mm, top_mm)
        per_mm = 1 / (z_mm[cell + 1] - z_mm[cell])
        across, cells = (middle_mm - z_mm[cell]) * per_mm, depth_mm * per_mm
        first = cell[layer.searchsorted(np.arange(len(top_mm)))]
        step, share = cell - first[layer], depth_mm / (top_mm - bottom_mm)[layer]
        self._levels = first[:, None] + np.arange(step.max() + 2)
        self._weights = np.zeros((len(first), 2, self._levels.shape[1]), np.float32)
        self._weights[layer, :, step] = np.array([share * (1 - across), -cells]).T
        self._weights[layer, :, step + 1] += np.array([share * across, cells]).T

    def planes(self, values: Floats, part: slice, with_rise: bool = False) -> Floats:
        """For some layers, a plane of the mean through each and, if wanted, one of the rise across it."""
        levels = values.reshape(len(values), -1).take(self._levels[part], axis=0, mode="clip")
        return (self._weights[part, : 1 + with_rise] @ levels).reshape(len(levels), -1, *values.shape[1:])


def mean_over(values: Floats, patch: Patch, solid: Solid, tiles: Strips) -> float:
    """The mean of values at the patch's nodes. Its cost is by strip, not by voxel."""
    layers = _Layers(patch.z_mm, solid.bottom_mm, solid.top_mm)
    _, lines, columns = values.shape
    widths = single(patch.x_mm[1:] - patch.x_mm[:-1])
    node_widths = single(np.convolve(widths, [0.5, 0.5]))
    line, up = locate(patch.y_mm, tiles.y_mm)
    end_columns, ends_along = locate(patch.x_mm, np.array([tiles.left_mm, tiles.right_mm]))
    total, slabs = 0.0, math.ceil(_NODES_AT_ONCE / (lines * columns))
    for bottom in range(0, len(solid.z_mm), slabs):
        strips = slice(*tiles.plane.searchsorted([bottom, bottom + slabs]))
        rows = layers.planes(values, slice(bottom, bottom + slabs))
        # The integral along each row up to a node, plus half of the next cell at that node's value.
        # Whole numbers add up without rounding, and eight times faster.
        unit = float(np.abs(rows).max()) * float(node_widths.max()) / _UNITS or 1.0
        running = (rows * (node_widths / np.float64(unit))).astype(np.int64).cumsum()
        column, along = end_columns[:, strips], ends_along[:, strips]
        node = ((tiles.plane[strips] - bottom) * lines + line[strips]) * columns + column
        node = np.array([node, node + columns])
        start = pick(rows, node)
        in_cell = start * (along - 0.5) + (pick(rows.ravel()[1:], node) - start) * (along * along / 2)
        in_cell *= pick(widths, column)
        up_to = pick(running, node)
        lower, upper = (up_to[:, 1] - up_to[:, 0]) * unit + (in_cell[:, 1] - in_cell[:, 0])
        total += float((mix(lower, upper, up[strips]) * tiles.section_mm2[strips]).sum())
    return total / float((tiles.section_mm2 * (tiles.right_mm - tiles.left_mm)).sum())


@dataclass(frozen=True, eq=False)
class Boxes:
    """Pieces of a solid, each within one column of the grid's cells, with its exact mean dose."""

    volume_mm3: Floats
    dose_gy: Floats
    # The width of an even spread of dose with the same variance as the box's own.
    spread_gy: Floats
    # From the fold.
    x_mm: Floats
    # Boxes come in rows along x.
    row: Indices
    row_y_mm: Floats
    row_z_mm: Floats


def _sharp_levels_mm(patch: Patch) -> Floats:
    """The patch's two ends in z, and the levels at which its dose bends too much for a box to straddle."""
    sample_gy = patch.dose_gy[:, ::4, ::4]
    bends_gy = np.abs(np.diff(sample_gy, 2, axis=0)).mean(axis=(1, 2))
    return patch.z_mm[np.r_[True, bends_gy > _SHARP_BEND * sample_gy.max(), True]]


def boxes(patch: Patch, solid: Solid, tiles: Strips, size_mm: float, fold_x_mm: float) -> Iterator[Boxes]:
    """Cut a solid into boxes of about `size_mm`, in batches.

    No box straddles `fold_x_mm`, about which the moments mirror left and right.
    """
    (left_mm, _, bottom_mm), (right_mm, _, top_mm) = solid.box_mm
    x_cuts = np.sort(np.append(subdivided(patch.x_mm, size_mm, left_mm, right_mm), fold_x_mm))
    node_of_cut = locate(patch.x_mm, (x_cuts[:-1] + x_cuts[1:]) / 2)[0]
    first_cut, pieces = _cells(x_cuts, tiles.left_mm, tiles.right_mm)
    line, up = locate(patch.y_mm, tiles.y_mm)

    # Slabs are cut into layers, unless they are thin beside both a box and a voxel.
    is_thin = solid.thickness_mm.max() <= min(size_mm / 2, 1.01 * usual_step_mm(patch.z_mm))
    z_cuts = _sharp_levels_mm(patch) if is_thin else subdivided(patch.z_mm, size_mm, bottom_mm, top_mm)
    slab, _, layer_z_mm, layer_mm = _pieces(z_cuts, solid.bottom_mm, solid.top_mm)
    is_layer = layer_mm > _SLIVER_MM
    slab, layer_z_mm, layer_mm = slab[is_layer], layer_z_mm[is_layer], layer_mm[is_layer]
    layers = _Layers(patch.z_mm, layer_z_mm - layer_mm / 2, layer_z_mm + layer_mm / 2)
    # Each strip gives a row of boxes in each layer of its slab.
    strips = np.bincount(tiles.plane, minlength=len(solid.z_mm))
    first_strip, strips = (strips.cumsum() - strips)[slab], strips[slab]

    # From the fold, x keeps about a hundred-thousandth of a millimetre in single precision.
    cuts_mm, cell_mm, lefts_mm, rights_mm = (
        single(x_mm - fold_x_mm) for x_mm in (x_cuts, patch.x_mm[node_of_cut], tiles.left_mm, tiles.right_mm)
    )
    per_mm = single(1 / (patch.x_mm[1:] - patch.x_mm[:-1]))[node_of_cut]
    section_mm2, layer_share = single(tiles.section_mm2), single(layer_mm / solid.thickness_mm[slab])
    strip_cells = single(tiles.height_mm / (patch.y_mm[1:] - patch.y_mm[:-1])[line])

    _, lines, columns = patch.dose_gy.shape
    work = np.bincount(tiles.plane, pieces, len(solid.z_mm))[slab] + lines * columns / _NODES_FOR_A_BOX
    for part in batches(work.astype(np.intp), _BATCH):
        planes = layers.planes(patch.dose_gy, part, with_rise=True).reshape(-1, lines, columns)
        layer_in_part, strips_in_part = expand(first_strip[part], strips[part])
        for batch in batches(pick(pieces, strips_in_part), 2 * _BATCH) if len(strips_in_part) else ():
            layer, strip = layer_in_part[batch], strips_in_part[batch]
            row, cut, x_mm, length_mm = _pieces(
                cuts_mm, lefts_mm[strip], rights_mm[strip], (first_cut[strip], pieces[strip])
            )
            node = pick((layer * (2 * lines) + line[strip]) * columns, row)
            node += pick(node_of_cut, cut)
            scale = pick(per_mm, cut)
            u, v = (x_mm - pick(cell_mm, cut)) * scale, pick(up[strip], row)

            # The cell's two edges along x: the dose on each at the box's x, and its rise across the cell.
            near, near_rise, far, far_rise = corners(planes, node, 2)
            for start, rise in ((near, near_rise), (far, far_rise)):
                rise -= start
                start += rise * u
            by_x = mix(near_rise, far_rise, v)
            by_x *= length_mm * scale
            by_y = (far - near) * pick(strip_cells[strip], row)
            by_z = interpolated(planes[1:], node, u, v)
            layer += part.start
            yield Boxes(
                pick(section_mm2[strip] * layer_share[layer], row) * length_mm,
                mix(near, far, v),
                np.sqrt(by_x * by_x + by_y * by_y + by_z * by_z),
                x_mm,
                row,
                tiles.y_mm[strip],
                layer_z_mm[layer],
            )


def histogram(parts: Iterable[Boxes], least_gy: float, most_gy: float, volume_cc: float) -> Dvh:
    """The DVH of boxes whose doses lie within given bounds.

    Bins are a power of ten wide, so that a round dose is an edge and a plateau on it is not smeared across.
    """
    width_gy = 10 ** math.floor(math.log10(max(most_gy - least_gy, most_gy / 10, 1e-3) / _LEAST_BINS))
    first = math.floor(least_gy / width_gy) - 1
    count = math.ceil(most_gy * _NUDGE / width_gy) - first + 3
    # Each box adds a ramp to the cumulative curve, which is two changes of its slope. The ramp runs between
    # the edges that are nearest to its ends, and at least across the bin of its centre.
    bends = np.zeros(count + 1)
    lowest, highest, per_gy = math.inf, -math.inf, _NUDGE / width_gy
    for part in parts:
        centre, half = part.dose_gy * per_gy, part.spread_gy * (per_gy / 2)
        low, high = centre - half, centre + half
        lowest, highest = min(lowest, float(low.min()) / per_gy), max(highest, float(high.max()) / per_gy)
        centre = np.floor(centre)
        start, stop = np.minimum(np.rint(low), centre), np.maximum(np.rint(high), centre + 1)
        start -= first
        stop -= first
        start.clip(0, count - 2, out=start)
        stop.clip(1, count - 1, out=stop)
        slope = (part.volume_mm3 / (stop - start)).astype(float)
        np.add.at(bends, start.astype(np.intp), slope)
        np.subtract.at(bends, stop.astype(np.intp), slope)
    below = np.append(0, bends.cumsum().cumsum())
    lowest, highest = max(lowest, least_gy), min(highest, most_gy)
    edges_gy = (first + np.arange(len(below))) * (width_gy / _NUDGE)
    within = slice(edges_gy.searchsorted(lowest, "right"), edges_gy.searchsorted(highest))
    fraction = 1 - below[within] / below[-1]
    return Dvh(
        np.concatenate([[lowest], edges_gy[within], [max(lowest, highest)]]),
        np.concatenate([[1], fraction, [0]]),
        volume_cc,
    )
