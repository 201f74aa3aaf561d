"""A picture of one reference's model: what it keeps of the sole, its dictionary, and samples from it."""

import numpy as np
from matplotlib.figure import Figure, SubFigure

from outsole.engine import reference
from outsole.engine.arrays import Array
from outsole.engine.learned import LearnedModel
from outsole.engine.thesis import render
from outsole.engine.thesis.model import TreeModel
from outsole.index_builder.folders import StrPath
from outsole.index_builder.snapshot import Snapshot

SAMPLES, DICTIONARY_COLUMNS, MAX_ELEMENTS = 2, 12, 48

Panels = dict[str, Array]


def _signed(image: Array) -> Array:
    """Values about 0 as grey levels."""
    return np.clip(0.5 + image / (6 * image[image != 0].std()), 0, 1) * 255


def _tree_panels(model: TreeModel, structure: Array, shape: tuple[int, ...], seed: int) -> tuple[Panels, Panels]:
    nodes, rng = model.unfold(structure), np.random.default_rng(seed)
    soles = {"reconstruction": render.reconstruction(model, nodes, shape)}
    soles |= {f"sample {n + 1}": render.sample(model, nodes, shape, rng) for n in range(SAMPLES)}
    uses, elements = np.bincount(nodes.element), render.dictionary(model, structure)
    shown = sorted(sorted(elements, key=lambda element: -uses[element])[:MAX_ELEMENTS])
    return (
        {title: _signed(image) for title, image in soles.items()},
        {f"{element}: {uses[element]} uses": _signed(elements[element]) for element in shown},
    )


def _learned_panels(model: LearnedModel, picture: Array) -> tuple[Panels, Panels]:
    """The learned basis cannot be inverted, so this shows its responses, and examples of the commonest codes."""
    cells = reference.measure(model.basis, picture)
    flat = cells.reshape(-1, cells.shape[2])
    leading = cells @ np.linalg.eigh(flat.T @ flat)[1][:, -3:]
    codes = model.dictionary.encode(cells)
    uses, framed = np.bincount(codes[codes >= 0]), np.pad(picture, 48, "edge")
    examples = {}
    for code in np.argsort(-uses, kind="stable")[: min(MAX_ELEMENTS, np.count_nonzero(uses))]:
        places = np.argwhere(codes == code)
        y, x = (16 * (places[len(places) // 2] - np.array(codes.shape) / 2) + np.array(framed.shape) / 2).astype(int)
        examples[f"{code}: {uses[code]} uses"] = framed[y - 8 : y + 24, x - 8 : x + 24]
    strength = np.linalg.norm(cells, axis=2)
    return {"responses": _signed(leading).astype(np.uint8), "their strength": 255 * strength}, examples


def _fill(figure: SubFigure, panels: Panels, columns: int, font_size: int) -> None:
    for number, (title, image) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(-(-len(panels) // columns), columns, number)
        axes.imshow(image, cmap="gray", vmin=0, vmax=255)
        axes.set_title(title, fontsize=font_size)
        axes.set_axis_off()


def model_figure(index: StrPath, name: str, seed: int = 0) -> Figure:
    snapshot = Snapshot.open(index)
    place = snapshot.place(name)
    model, picture = snapshot.model, snapshot.picture(place)
    if isinstance(model, TreeModel):
        (structure,) = snapshot.shard(place.shard).structures.read([place.row])
        soles, elements = _tree_panels(model, structure, picture.shape, seed)
    else:
        assert isinstance(model, LearnedModel)
        soles, elements = _learned_panels(model, picture)

    rows = -(-len(elements) // DICTIONARY_COLUMNS)
    figure = Figure((11, 7.5 + 1.1 * rows), layout="constrained")
    figure.suptitle(f"{name}, as the model {snapshot.manifest.model}", parse_math=False)
    above, below = figure.subfigures(2, squeeze=False, height_ratios=(7, 0.3 + 1.1 * rows)).ravel()
    _fill(above, {"picture": picture} | soles, len(soles) + 1, 10)
    below.suptitle("dictionary: the most used elements", fontsize=10)
    _fill(below, elements, DICTIONARY_COLUMNS, 7)
    return figure
