"""Images as Hugging Face stores them: a struct of an encoded file's bytes and its path."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from noniid_lib.arrays import Ints
from noniid_lib.arrow import to_arrow
from noniid_lib.errors import RequestError, listing, needing, quote

_PLAIN_MODES = {"1": "L", "P": "RGB", "CMYK": "RGB", "YCbCr": "RGB"}


def holds_images(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and sorted(kind.names) == ["bytes", "path"]


@dataclass(frozen=True)
class Images:
    """Indexed like an array of float32 from 0 to 1, rows × channels × height × width. Decoded only then."""

    name: str
    files: pa.Array

    @classmethod
    def of(cls, name: str, column: pa.ChunkedArray) -> "Images":
        files = pc.struct_field(column, "bytes").cast(pa.large_binary()).combine_chunks()
        if files.null_count:
            raise RequestError(
                f"column {quote(name)} has no image bytes in {files.null_count:,} of {len(files):,} rows. "
                "For images that are null or only a path, use to_huggingface()."
            )
        return cls(name, files)

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, rows: Ints | slice) -> NDArray[np.float32]:
        files = self.files[rows] if isinstance(rows, slice) else self.files.take(to_arrow(rows))
        if not len(files):
            return np.zeros((0, 0, 0, 0), np.float32)
        images = self._decode(files.to_pylist())
        if len(forms := {f"{image.shape} {image.dtype}" for image in images}) > 1:
            raise RequestError(
                f"the images of column {quote(self.name)} differ in form: {listing(sorted(forms))}. "
                "Bring them to one with to_torch(augment=...), or use to_huggingface()."
            )
        pixels = np.stack(images)
        pixels = pixels[:, None] if pixels.ndim == 3 else pixels.transpose(0, 3, 1, 2)
        scaled = pixels.astype(np.float32, order="C")
        if pixels.dtype.kind == "u":
            scaled /= np.iinfo(pixels.dtype).max
        return scaled

    def _decode(self, files: list[bytes]) -> list[NDArray[Any]]:
        with needing("images", "decoding images"):
            from PIL import Image, ImageOps

        def decode(file: bytes) -> NDArray[Any]:
            image = Image.open(io.BytesIO(file))
            if "exif" in image.info:
                ImageOps.exif_transpose(image, in_place=True)
            return np.asarray(image.convert(_PLAIN_MODES[image.mode]) if image.mode in _PLAIN_MODES else image)

        try:
            return [decode(file) for file in files]
        except OSError:
            raise RequestError(
                f"column {quote(self.name)} holds a file that isn't a whole image. Choose other features, "
                "or use to_huggingface()."
            ) from None
