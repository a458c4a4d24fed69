"""Images as Hugging Face stores them, a struct of an encoded file's bytes and its path, or as arrays of bytes."""

from __future__ import annotations

import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from noniid_lib.arrays import Ints
from noniid_lib.arrow import to_arrow
from noniid_lib.errors import RequestError, listing, needing, quote
from noniid_lib.recipe.image_form import ImageForm

if TYPE_CHECKING:
    from PIL.Image import Image

_PLAIN_MODES = {"1": "L", "P": "RGB", "CMYK": "RGB", "YCbCr": "RGB"}
_CHANNELS = (1, 3, 4)


def holds_files(kind: pa.DataType) -> bool:
    """Images, audio or the like: the type alone doesn't tell which."""
    return pa.types.is_struct(kind) and sorted(kind.names) == ["bytes", "path"]


def channels_last(pixels: NDArray[Any]) -> NDArray[Any] | None:
    """Rows × height × width × channels, or None if the array isn't shaped like images."""
    if pixels.ndim == 3:
        return pixels[..., None]
    if pixels.ndim == 4 and pixels.shape[3] in _CHANNELS:
        return pixels
    return pixels.transpose(0, 2, 3, 1) if pixels.ndim == 4 and pixels.shape[1] in _CHANNELS else None


@dataclass(frozen=True)
class Images:
    """Indexed like an array of float32 from 0 to 1, rows × channels × height × width. Decoded only then."""

    name: str
    stored: pa.Array | NDArray[np.uint8]
    """Encoded files, or pixels with the channels last."""
    form: ImageForm | None = None

    @classmethod
    def of(cls, name: str, column: pa.ChunkedArray, form: ImageForm | None = None) -> Images:
        files = pc.struct_field(column, "bytes").cast(pa.large_binary()).combine_chunks()
        if files.null_count:
            raise RequestError(
                f"column {quote(name)} has no image bytes in {files.null_count:,} of {len(files):,} rows. "
                "For images that are null or only a path, use to_huggingface()."
            )
        return cls(name, files, form)

    def __len__(self) -> int:
        return len(self.stored)

    def __getitem__(self, rows: Ints | slice) -> NDArray[np.float32]:
        by_index = isinstance(rows, slice) or isinstance(self.stored, np.ndarray)
        chosen = self.stored[rows] if by_index else pc.take(self.stored, to_arrow(np.asarray(rows)))
        if not len(chosen):
            return np.zeros((0, 0, 0, 0), np.float32)
        images = [np.asarray(image) for image in _decoded(self.name, chosen, self.form)]
        if len(forms := {f"{image.shape} {image.dtype}" for image in images}) > 1:
            raise RequestError(
                f"the images of column {quote(self.name)} differ in form: {listing(sorted(forms))}. "
                'Bring them to one with image={"mode": "RGB", "size": 224}, or with to_torch(augment=...).'
            )
        pixels = np.stack(images)
        pixels = pixels[:, None] if pixels.ndim == 3 else pixels.transpose(0, 3, 1, 2)
        scaled = pixels.astype(np.float32, order="C")
        if pixels.dtype.kind == "u":
            scaled /= np.iinfo(pixels.dtype).max
        return scaled


def encoded_in_form(name: str, column: pa.ChunkedArray, form: ImageForm | None, degrees: int = 0) -> pa.Array:
    """A column of images as PNG files of that form, turned anticlockwise. Null rows stay null."""
    present = column.is_valid().combine_chunks()
    files = []
    for image in _decoded(name, Images.of(name, column.drop_null()).stored, form):
        file = io.BytesIO()
        turned = image.rotate(degrees, expand=True) if degrees else image
        turned.save(file, "TIFF" if image.mode in ("I", "F") else "PNG")  # PNG has no 32-bit pixels
        files.append({"bytes": file.getvalue(), "path": None})
    positions = np.cumsum(present.to_numpy(zero_copy_only=False)) - 1
    return pa.array(files, column.type).take(pc.if_else(present, to_arrow(positions), None))


def _decoded(name: str, stored: pa.Array | NDArray[np.uint8], form: ImageForm | None) -> Iterator[Image]:
    with needing("images", "decoding images"):
        from PIL import Image, ImageOps

    try:
        for one in stored if isinstance(stored, np.ndarray) else stored.to_pylist():
            if isinstance(one, bytes):
                image: Image.Image = Image.open(io.BytesIO(one))
                image.load()
            else:
                image = Image.fromarray(one[..., 0] if one.shape[2] == 1 else one)
            if "exif" in image.info:
                ImageOps.exif_transpose(image, in_place=True)
            if image.mode in _PLAIN_MODES and not (form and form.mode):
                image = image.convert(_PLAIN_MODES[image.mode])
            yield _in_form(name, image, form) if form else image
    except OSError:
        raise RequestError(
            f"column {quote(name)} holds a file that isn't a whole image. Choose other features, "
            "or use to_huggingface()."
        ) from None


def _in_form(name: str, image: Image, form: ImageForm) -> Image:
    from PIL import Image

    if form.mode and image.mode in ("I", "F"):
        raise RequestError(
            f"column {quote(name)} holds 32-bit images, whose range is unknown, so they can't become {form.mode}. "
            "Leave out the mode."
        )
    if form.mode and image.mode.startswith("I;16"):
        # Pillow would clip at 255, which makes an X-ray white.
        image = Image.fromarray(np.rint(np.asarray(image) / 257).astype(np.uint8))
    if form.mode:
        image = image.convert(form.mode)
    if form.size and image.mode.startswith("I;16"):
        return image.convert("I").resize(form.size[::-1], Image.Resampling.BILINEAR).convert("I;16")
    return image.resize(form.size[::-1], Image.Resampling.BILINEAR) if form.size else image
