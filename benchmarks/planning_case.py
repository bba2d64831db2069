"""An OpenKBP patient as a pyRadPlan problem, with a synthetic pharyngeal mucosa."""

import hashlib
import pickle
from pathlib import Path

import numpy as np
import pyRadPlan
import SimpleITK as sitk
from pyRadPlan.cst import validate_voi
from scipy import ndimage

from bridge import synthetic

FRACTIONS = 35
CLINICAL = {**synthetic.CLINICAL, "age": 60, "sex": "male"}
PRESCRIPTIONS_GY = {"PTV70": 70.0, "PTV63": 63.0, "PTV56": 56.0}
ORGANS = ("LeftParotid", "RightParotid", "SpinalCord", "Brainstem")
MUCOSA, BODY = "Pharyngeal_Mucosa", "Body"
SIDE = 128


def read_volume(folder, name):
    """A file as an array in the order z, y, x of DICOM's axes; None if the patient lacks it."""
    path = next(Path(folder).glob(f"{name}.csv*"), None)
    if path is None:
        return None
    rows = np.genfromtxt(path, delimiter=",", skip_header=1, filling_values=1.0, ndmin=2)
    flat = np.zeros(SIDE**3)
    flat[rows[:, 0].astype(int)] = rows[:, 1]
    return flat.reshape(SIDE, SIDE, SIDE).transpose(2, 0, 1)[::-1]


def draw_mucosa(masks, spacing_mm):
    """A tube in front of the spine, from the top of the parotids to 160 mm below. OpenKBP has no mucosa."""
    z, y, x = (np.arange(SIDE) * step for step in spacing_mm)

    def centres(*names):
        union = np.any([masks[name] for name in names if name in masks], axis=0)
        planes = np.flatnonzero(union.any(axis=(1, 2)))
        middle = np.array([np.argwhere(union[plane]).mean(axis=0) for plane in planes]) * spacing_mm[1:]
        return planes, middle

    parotid_planes, _ = centres("LeftParotid", "RightParotid")
    if "SpinalCord" in masks:
        planes, middle = centres("SpinalCord")
        middle[:, 0] -= 45
    else:
        planes, middle = centres("Larynx", "Esophagus")
    centre_y, centre_x = (ndimage.gaussian_filter1d(np.interp(z, z[planes], axis), 3) for axis in middle.T)
    radius = np.hypot((y[:, None] - centre_y[:, None, None]) / 10, (x - centre_x[:, None, None]) / 15)
    top_mm = z[parotid_planes[-1]]
    return (radius <= 1) & (radius >= 0.4) & ((z <= top_mm) & (z > top_mm - 160))[:, None, None]


def read_patient(folder, grid_mm):
    """CT numbers, masks and spacing (z, y, x), cropped to the body. Without a CT, the body is water."""
    spacing_mm = np.loadtxt(next(Path(folder).glob("voxel_dimensions.csv*")))[[2, 0, 1]]
    volumes = {
        name: read_volume(folder, name) for name in (*PRESCRIPTIONS_GY, *ORGANS, "Larynx", "Esophagus")
    }
    masks = {name: volume > 0 for name, volume in volumes.items() if volume is not None}
    masks[MUCOSA] = draw_mucosa(masks, spacing_mm)
    masks[BODY] = np.any([read_volume(folder, "dose") > 0, *masks.values()], axis=0)
    ct = read_volume(folder, "ct")
    hu = np.where(masks[BODY], 0.0, -1000.0) if ct is None else (ct - 1024).clip(-1000, 3000)
    (box,) = ndimage.find_objects(ndimage.binary_dilation(masks[BODY], iterations=2).astype(int))
    zoom = spacing_mm / (grid_mm or spacing_mm)
    resampled = {
        name: ndimage.zoom(mask[box], zoom, order=0, grid_mode=True, mode="nearest")
        for name, mask in masks.items()
        if name not in ("Larynx", "Esophagus")
    }
    hu = ndimage.zoom(hu[box], zoom, order=1, grid_mode=True, mode="nearest")
    return hu, resampled, spacing_mm * masks[BODY][box].shape / hu.shape


def build(folder, grid_mm=None, cache=None):
    """ct, cst, stf, dij and pln: 7 beams, 10 mm beamlets, and the dose on the grid of the CT."""
    hu, masks, spacing_mm = read_patient(folder, grid_mm)

    def image(array):
        made = sitk.GetImageFromArray(array)
        made.SetSpacing(spacing_mm[::-1].tolist())
        return made

    ct = pyRadPlan.CT(cube_hu=image(hu))
    kinds = dict.fromkeys(PRESCRIPTIONS_GY, "TARGET") | {BODY: "EXTERNAL"}
    vois = [
        validate_voi(
            name=name, voi_type=kinds.get(name, "OAR"), mask=image(mask.astype(np.uint8)), ct_image=ct
        )
        for name, mask in masks.items()
    ]
    for priority, voi in enumerate(voi for voi in vois if voi.name in PRESCRIPTIONS_GY):
        voi.overlap_priority = priority
    cst = pyRadPlan.StructureSet(vois=vois, ct_image=ct)
    pln = pyRadPlan.PhotonPlan(machine="Generic", num_of_fractions=FRACTIONS, dose_convention="total")
    angles = np.linspace(0, 360, 7, endpoint=False)
    pln.prop_stf = {"gantry_angles": angles, "couch_angles": 0 * angles, "bixel_width": 10}
    pln.prop_dose_calc = {"dose_grid": ct.grid}
    stf = pyRadPlan.generate_stf(ct, cst, pln)
    key = hashlib.sha256(hu.tobytes() + b"".join(mask.tobytes() for mask in masks.values())).hexdigest()[:16]
    stored = cache and Path(cache) / f"{Path(folder).name}-{key}.pickle"
    if stored and stored.exists():
        dij = pickle.loads(stored.read_bytes())
    else:
        dij = pyRadPlan.calc_dose_influence(ct, cst, stf, pln)
        if stored:
            stored.parent.mkdir(parents=True, exist_ok=True)
            stored.write_bytes(pickle.dumps(dij))
    return ct, cst, stf, dij, pln
