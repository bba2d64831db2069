"""Seeded random cases: against brute force, and against the same case in another form."""

import numpy as np
import pytest
from pydicom import uid
from scipy.interpolate import RegularGridInterpolator
from scipy.spatial.transform import Rotation

import bridge
from bridge.commissioning.check import through_files
from bridge.synthetic import CLINICAL, GridLayout, Roi, head_and_neck, rt_dose, simple_case
from tests.bridge.dose.brute_force import FRACTIONS, RandomCase
from tests.bridge.inputs.dicom.support import STUDY

MOMENTS = "001 010 100 011 101 110 111 002 020 200 003 030 300"
COURSE = "Volume[cc] Mean[Gy] Min[Gy] Max[Gy] D98%[Gy] D50%[Gy] D0.03cc[Gy] V40Gy[cc] gEUD(n=0.1)[Gy]"
SIGNED_AXES = [tuple(sign * axis) for axis in np.eye(3, dtype=int) for sign in (1, -1)]
ALL_24 = [(across, down) for across in SIGNED_AXES for down in SIGNED_AXES if not np.dot(across, down)]


def seeds(quick):
    slow = [pytest.param(seed, marks=pytest.mark.full) for seed in range(quick, 30)]
    return pytest.mark.parametrize("seed", [*range(quick), *slow])


def solid(export):
    return through_files(export).structure("Solid")


def figures(export):
    dose = solid(export)
    return {name: dose.metric(name) for name in COURSE.split()} | dose.per_fraction(FRACTIONS)


def assert_same(found, expected, tolerance=0.01):
    for name, value in expected.items():
        # A ray at a level's very edge may fall either way.
        assert found[name] == pytest.approx(value, abs=0.6 if name[0] == "C" else tolerance), name


def assert_matches_samples(dose, case, dose_gy, extremes_gy=0.15):
    (*points, samples_gy), volume_mm3 = case.samples(dose_gy)
    assert dose.volume_cc == pytest.approx(volume_mm3 / 1000, rel=0.002)
    assert dose.mean_gy == pytest.approx(samples_gy.mean(), abs=0.05)
    everywhere = np.hstack([points, case.surface()])
    extremes = -case.highest(lambda *point: -dose_gy(*point), everywhere), case.highest(dose_gy, everywhere)
    assert (dose.min_gy, dose.max_gy) == pytest.approx(extremes, abs=extremes_gy)
    for level_gy in range(10, 75, 4):
        assert dose.metric(f"V{level_gy}Gy[%]") == pytest.approx(
            100 * np.mean(samples_gy >= level_gy), abs=0.4
        )
    for percent in (2, 50, 98):
        expected_gy = np.percentile(samples_gy, 100 - percent)
        assert dose.metric(f"D{percent}%[Gy]") == pytest.approx(expected_gy, abs=0.2)
    assert dose.metric("gEUD(n=0.1)[Gy]") == pytest.approx(np.mean(samples_gy**10) ** 0.1, abs=0.1)
    x, y, z = (axis - axis.mean() for axis in points)
    weights = samples_gy / FRACTIONS * volume_mm3 / len(x)
    for powers in MOMENTS.split():
        a, b, c = map(int, powers)
        expected = (np.abs(x) ** a * y**b * z**c) @ weights / weights.sum() ** ((a + b + c) / 3 + 1)
        assert dose.metric(f"eta{powers}", FRACTIONS) == pytest.approx(expected, abs=0.005), powers


@seeds(4)
def test_against_brute_force(seed):
    case = RandomCase.of(seed)
    assert_matches_samples(solid(case.export()), case, case.dose_gy)


@seeds(2)
def test_length_and_circumference_against_brute_force(seed):
    case = RandomCase.of(seed)
    found, peaks_gy = solid(case.export()).per_fraction(FRACTIONS), case.highest_by_direction_gy()
    for level in range(20, 261, 20):
        # Rays stop short of a sharp corner, so the level has some play.
        fewer, more = (peaks_gy >= level * FRACTIONS / 100 + play_gy for play_gy in (0.2, -0.5))
        assert fewer.any(axis=1).mean() - 1e-9 <= found[f"L{level}"] / 100 <= more.any(axis=1).mean() + 1e-9
        assert fewer.mean(axis=1).max() - 0.01 <= found[f"C{level}"] / 100 <= more.mean(axis=1).max() + 0.01


def as_stored(grid, field):
    """The field as the standard defines it between the grid's voxels."""
    steps = np.arange(grid.rows) * grid.row_spacing_mm, np.arange(grid.columns) * grid.column_spacing_mm
    nodes = RegularGridInterpolator((grid.offsets_mm, *steps), grid.sample(field))
    directions = np.array([np.cross(grid.across, grid.down), grid.down, grid.across])
    return lambda x, y, z: nodes((np.column_stack([x, y, z]) - grid.origin_mm) @ directions.T)


def oblique_grid(seed, spacing_mm):
    across, down, _ = map(tuple, Rotation.random(random_state=seed).as_matrix())
    return GridLayout.covering((-22, -22, -18), (22, 28, 18), spacing_mm, across, down)


@seeds(2)
def test_an_oblique_grid_against_brute_force(seed):
    case, grid = RandomCase.of(seed), oblique_grid(seed, (2.5, 3.0, 2.0))
    export = simple_case([Roi("Solid", case.loops)], case.dose_gy, grid)
    # An oblique grid is resampled, which rounds its peaks off.
    assert_matches_samples(solid(export), case, as_stored(grid, case.dose_gy), extremes_gy=0.4)


@seeds(2)
def test_beams_on_different_grids_against_brute_force(seed):
    case = RandomCase.of(seed)
    export = case.export()
    grids = [
        GridLayout.covering((-22.3, -21, -18), (22, 28, 18), 2.0),
        GridLayout.covering((-23, -22.7, -19.1), (22, 28, 18), (3.0, 2.5, 4.0), *ALL_24[seed % 24]),
    ]
    fields = [lambda x, y, z: 0.6 * case.dose_gy(x, y, z), lambda x, y, z: 0.4 * case.dose_gy(y, x, -z)]
    export.doses = [
        rt_dose(STUDY, export.plan, grids[n], fields[n], summation="BEAM", beams=[n + 1]) for n in range(2)
    ]
    first, second = map(as_stored, grids, fields)
    assert_matches_samples(solid(export), case, lambda *point: first(*point) + second(*point))


@seeds(4)
def test_orientation_changes_nothing(seed):
    case = RandomCase.of(seed)
    expected = figures(case.export())
    for axes in ALL_24[seed % 4 :: 4]:
        assert_same(figures(case.export(axes=axes)), expected)


@seeds(3)
def test_an_oblique_grid_changes_nothing_in_a_linear_dose(seed):
    def field(x, y, z):
        return 45 + 0.31 * x - 0.23 * y + 0.4 * z

    rois = [Roi("Solid", RandomCase.of(seed).loops)]
    assert_same(
        figures(simple_case(rois, field, oblique_grid(seed, 3.0))), figures(simple_case(rois, field)), 0.1
    )


@seeds(5)
def test_translation_changes_nothing(seed):
    case, shift_mm = RandomCase.of(seed), np.random.default_rng(seed).uniform(-1500, 1500, 3).round(2)
    assert_same(figures(case.export(shift_mm=shift_mm)), figures(case.export()))


@seeds(5)
def test_the_order_start_and_winding_of_loops_change_nothing(seed):
    case, rng = RandomCase.of(seed), np.random.default_rng(seed)
    loops = [np.roll(loop, rng.integers(9), axis=0)[:: rng.choice([-1, 1])] for loop in case.loops]
    assert_same(figures(case.export([loops[i] for i in rng.permutation(len(loops))])), figures(case.export()))


@seeds(4)
def test_keyholes_change_nothing(seed):
    case = RandomCase.of(seed)
    joined = []
    for z, (outer, *others) in case.planes.items():
        path = np.vstack([outer, *(np.vstack([outer[:1], other[::-1], other[-1:]]) for other in others)])
        joined.append(np.column_stack([path, np.full(len(path), z)]))
    assert_same(figures(case.export(joined)), figures(case.export()), 0.05)


@seeds(8)
def test_dvhs_are_monotone_and_agree_with_the_statistics(seed):
    dose = solid(RandomCase.of(seed).export())
    volumes = [dose.metric(f"V{level / 4}Gy[%]") for level in range(320)]
    doses = [dose.metric(f"D{percent / 2}%[Gy]") for percent in range(201)]
    assert (volumes[0], volumes[-1]) == (100, 0)
    assert (np.diff(volumes) <= 0).all() and (np.diff(doses) <= 0).all()
    assert (doses[0], doses[-1]) == pytest.approx((dose.max_gy, dose.min_gy), abs=1e-4)
    assert dose.dvh.mean_gy == pytest.approx(dose.mean_gy, abs=0.01)


@seeds(1)
def test_encoding_and_file_order_change_no_risk(seed, tmp_path):
    def results(paths):
        entries = [bridge.evaluate(case, CLINICAL).to_dict() for case in bridge.load(paths)]
        return {entry["plan_label"]: (entry["structures"], entry["models"]) for entry in entries}

    export, rng = head_and_neck(seed=seed, second_plan=True), np.random.default_rng(seed)
    expected = results(export.write(tmp_path))
    assert len(expected) == 2
    for syntax, preamble, export.undefined_length in [
        (uid.ImplicitVRLittleEndian, False, True),
        (uid.DeflatedExplicitVRLittleEndian, True, False),
    ]:
        paths = export.write(tmp_path, syntax, preamble)
        assert results([paths[index] for index in rng.permutation(5)]) == expected


@pytest.mark.parametrize("seed", range(6))
def test_one_hot_and_one_cold_voxel_are_found_in_a_large_structure(seed):
    """In and beside a cylinder of 20,000 vertices, where most places are ruled out unseen."""
    rng = np.random.default_rng(seed)
    angle = np.arange(1000) * 2 * np.pi / 1000
    loops = [np.c_[39 * np.cos(angle), 39 * np.sin(angle), np.full(1000, z)] for z in range(-19, 20, 2)]
    inside = 4 * rng.integers(-4, 5, 3)
    # 1 mm outside the wall, whose nearest point so gets three quarters of this voxel's difference.
    outside = np.append(rng.permutation([40 * rng.choice([-1, 1]), 0]), 4 * rng.integers(-4, 5))
    sign = (-1) ** seed

    def dose_gy(*point):
        def at(voxel):
            return sum(np.abs(axis - place) for axis, place in zip(point, voxel, strict=True)) < 0.1

        return 40 + sign * (10 * at(inside) - 20 * at(outside))

    grid = GridLayout.covering((-48, -48, -24), (48, 48, 24), 4.0)
    dose = solid(simple_case([Roi("Solid", loops)], dose_gy, grid))
    assert [dose.min_gy, dose.max_gy] == pytest.approx(sorted([40 + 10 * sign, 40 - 15 * sign]), abs=0.01)


def test_a_field_edge_across_thin_slabs_keeps_its_place_in_a_large_structure():
    """A block 80 mm tall from z = -41.25 mm. The dose rises from 30 Gy at z = 0 to 70 Gy at 2.5 mm."""
    square = 50.0 * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    loops = [np.c_[square, np.full(4, z)] for z in np.arange(-40, 40, 2.5)]
    grid = GridLayout.covering((-55, -55, -45), (55, 55, 45), 2.5)
    dose = solid(simple_case([Roi("Solid", loops)], lambda x, y, z: 30 + 40 * (z > 1) + 0 * x, grid))
    doses_gy = np.array([31.0, 50, 69])
    assert dose.dvh.fraction_at(doses_gy) == pytest.approx((38.75 - (doses_gy - 30) / 16) / 80, abs=2e-4)
