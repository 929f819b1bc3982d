"""Static environments and furniture.

The default camera sees the floor from z = 2.5 to the far wall at z = 6.5. A person at x = ±3.3 is
outside the field of view for z < 4.2.
"""

from figureground.scenes.camera import Point3D
from figureground.scenes.dynamic_objects import Display, Foliage
from figureground.scenes.lighting import Light
from figureground.scenes.shapes import Model, Panel, box, rods
from figureground.scenes.textures import Rgb, Texture, bands, blobs, paint, tiles

FAR_WALL_Z = 6.5
SUNLIGHT = Light((-0.8, 0.9, -0.45), ambient=(0.52, 0.55, 0.62), direct=(0.82, 0.77, 0.64))
"""Outdoor lighting: a bluish ambient term and a strong, warm directional light."""

_SIDE_WALL_X = 3.6
_WOOD_TEXTURE = paint((168, 124, 82), 0.12)
_PLANK_TEXTURE = tiles((186, 150, 110), (126, 96, 68), (1.3, 0.17), stagger=0.37)
_STEEL_COLOR = (70, 72, 78)
_BOOK_COLORS = ((150, 56, 48), (220, 206, 170), (54, 84, 120), (66, 106, 80), (40, 38, 42))


def office(floor: Texture = _PLANK_TEXTURE, *, textureless_floor: bool = False) -> Model:
    """Return a room with a desk, a whiteboard, shelves and a plant.

    The floor is free of furniture up to z = 5.7.

    Parameters
    ----------
    floor
        The texture of the floor. The default is wooden planks.
    textureless_floor
        Whether the floor gives noisy depth with holes. See `Panel.textureless`.
    """
    x, z, plaster = _SIDE_WALL_X, FAR_WALL_Z, paint((214, 208, 196))
    floor_panel = Panel(
        (-x, 0, 0), (2 * x, 0, 0), (0, 0, z), floor, textureless_floor, casts_shadow=False
    )
    walls = (
        Panel((-x, 0, z), (2 * x, 0, 0), (0, 6, 0), plaster, casts_shadow=False),
        Panel((-x, 0, 0), (0, 0, z), (0, 6, 0), paint((150, 172, 170)), casts_shadow=False),
        Panel((x, 0, 0), (0, 0, z), (0, 6, 0), plaster, casts_shadow=False),
    )
    white = paint((244, 246, 246), 0)
    whiteboard = Panel((-0.1, 1.15, z - 0.04), (1.5, 0, 0), (0, 0.95, 0), white, textureless=True)
    painting = blobs((32, 78, 110), (110, 170, 176), (238, 216, 160), (204, 98, 62), size=0.25)
    return (
        Model((floor_panel, *walls, whiteboard))
        + box((-x, 0, z - 0.02), (x, 0.1, z), paint((120, 104, 90)))  # baseboard
        + box((-0.14, 1.11, z - 0.03), (1.44, 2.14, z), paint((150, 152, 158)))  # whiteboard frame
        + box((1.72, 1.45, z - 0.03), (2.3, 2.15, z), painting)
        + _make_desk(2.4, 0.65).placed(-2.1, z - 0.36)
        + _make_shelves().placed(3.05, z - 0.18)
        + _make_plant().placed(-3.2, 5.3)
    )


def yard() -> Model:
    """Return a paved yard in front of a brick wall with a door and two windows.

    Use it with `SUNLIGHT`.
    """
    z = FAR_WALL_Z + 0.5
    paving = tiles((176, 170, 160), (112, 110, 102), (0.6, 0.4), gap=0.018)
    bricks = tiles((164, 98, 76), (186, 176, 162), (0.3, 0.11), gap=0.016)
    grass = blobs((78, 112, 54), (108, 140, 66), size=0.12)
    ground_and_wall = (
        Panel((-8, 0, 0), (16, 0, 0), (0, 0, 5.5), paving, casts_shadow=False),
        Panel((-8, 0, 5.5), (16, 0, 0), (0, 0, z - 5.5), grass, casts_shadow=False),
        Panel((-0.7, 0.005, 5.5), (1.4, 0, 0), (0, 0, z - 5.5), paving, casts_shadow=False),
        Panel((-8, 0, z), (16, 0, 0), (0, 6, 0), bricks, casts_shadow=False),
    )
    door = box((-0.5, 0, z - 0.05), (0.5, 2.1, z), bands((52, 86, 104), (46, 76, 94), width=0.125))
    model = Model(ground_and_wall) + door
    glass = paint((70, 92, 112), 0)
    for x in (-3.1, 1.9):
        window_frame = box((x, 1.1, z - 0.05), (x + 1.2, 2.2, z), paint((228, 226, 218)))
        panes = tuple(
            Panel((x + dx, 1.16, z - 0.06), (0.51, 0, 0), (0, 0.98, 0), glass, textureless=True)
            for dx in (0.06, 0.63)
        )
        model += window_frame + Model(panes)
    return model


def partition(left: float, right: float, z: float, color: Rgb) -> Model:
    """Return a fabric partition that is 2 m high and faces the camera.

    Parameters
    ----------
    left, right
        The x coordinates of its ends, in meters.
    z
        The z coordinate of its front face, in meters.
    color
        The RGB color.
    """
    return box((left, 0, z), (right, 2, z + 0.06), paint(color, 0.12))


def chair(color: Rgb = (176, 62, 50)) -> Model:
    """Return a chair at the origin that faces the camera, with a seat and back of RGB `color`."""
    leg_positions = [(x, z) for x in (-0.2, 0.2) for z in (-0.2, 0.2)]
    legs = [((x, 0, z), (x, 0.6 if z > 0 else 0.4, z)) for x, z in leg_positions]
    seat = box((-0.24, 0.42, -0.24), (0.24, 0.48, 0.22), paint(color, 0.12))
    back = box((-0.24, 0.58, 0.17), (0.24, 0.92, 0.22), paint(color, 0.12))
    return seat + back + rods(legs, 0.018, _STEEL_COLOR)


def oval_table() -> Model:
    """Return an oval table at the origin, 0.74 m high."""
    top = Panel(
        (-0.65, 0.74, -0.4), (1.3, 0, 0), (0, 0, 0.8), paint((120, 82, 56), 0.14), oval=True
    )
    legs = [((x, 0, z), (x, 0.7, z)) for x in (-0.38, 0.38) for z in (-0.2, 0.2)]
    return Model((top,)) + rods(legs, 0.025, _STEEL_COLOR)


def casing(display: Display) -> Model:
    """Return a black housing behind `display`, which shows as a bezel around it."""
    (x, y, z), (width, height), bezel = display.corner, display.size, 0.035
    min_corner: Point3D = (x - bezel, y - bezel, z + 0.01)
    return box(min_corner, (x + width + bezel, y + height + bezel, z + 0.06), paint((34, 34, 38)))


def _make_desk(width: float, depth: float) -> Model:
    x, z = width / 2, depth / 2
    drawers = tiles((206, 204, 198), (110, 110, 110), (0.5, 0.23), stagger=0, gap=0.02)
    return (
        box((-x, 0.7, -z), (x, 0.75, z), _WOOD_TEXTURE)
        + box((-x, 0, 0.04 - z), (0.5 - x, 0.7, z), drawers)
        + box((x - 0.5, 0, 0.04 - z), (x, 0.7, z), drawers)
    )


def _make_shelves() -> Model:
    model = box((-0.5, 0, -0.15), (0.5, 1.9, 0.17), _WOOD_TEXTURE)
    for shelf in range(5):
        colors = *_BOOK_COLORS[shelf:], *_BOOK_COLORS[:shelf][::-1]
        books = bands(*colors, width=0.05 + 0.012 * (shelf % 3))
        y = 0.08 + 0.36 * shelf
        model += box((-0.45, y, -0.16), (0.45, y + 0.31, -0.15), paint((70, 50, 36)))
        model += box((-0.45, y, -0.18), (0.42 - 0.14 * (shelf % 3), y + 0.25, -0.16), books)
    return model


def _make_plant() -> Model:
    pot = box((-0.15, 0, -0.15), (0.15, 0.36, 0.15), paint((226, 222, 214)))
    stem = rods([((0, 0.36, 0), (0, 0.9, 0))], 0.02, (92, 70, 48))
    return pot + stem + Foliage((0, 0.95, 0), 0.32, leaf_count=120).at(0)
