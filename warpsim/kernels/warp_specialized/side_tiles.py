"""What travels in each stage beside A and B: scales and zeros, or a sparse A's metadata."""

import math

import numpy as np

from warpsim.isa.atoms import WARP_SIZE, Atom
from warpsim.isa.formats import U32
from warpsim.isa.sparsity import NIBBLES_PER_REGISTER
from warpsim.kernels.gemm import Gemm
from warpsim.kernels.warp_specialized.config import SLAB, WARPGROUP_THREADS, Config
from warpsim.layout.gemm import ceil_div, round_up
from warpsim.layout.units import LINE_BYTES
from warpsim.program.recipe import BLOCK_SCALES
from warpsim.program.tensor_map import GRANULE, MAX_BOX, TensorMap
from warpsim.scenario.scales import BLOCK

WORD = U32.bytes
METADATA = "metadata"
CHUNK_ROWS, CHUNK_SCALES, CHUNK_BYTES = 128, 4, 512


class SideTile:
    """In global memory it is [batch, k-tile, tile, word]. `side` is 0 if its tiles run along m, and 1 along n."""

    period = 1
    """The k-tiles in a row that get the same words."""

    def __init__(self, gemm: Gemm, config: Config, name: str, side: int, words: int, start: int) -> None:
        self.name = name
        self.side = side
        self.words = words
        self.start = round_up(start, LINE_BYTES)
        self.tile, tiles = config.threadblock, gemm.shape.tiles(config.threadblock)
        self.shape = gemm.batch, ceil_div(tiles.k, self.period), tiles[side], words
        self.stage_bytes = round_up(words * WORD, LINE_BYTES)
        self.end = self.start + config.stages * self.stage_bytes
        self.box_rows = words // math.gcd(words, MAX_BOX)

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * WORD

    def tensor_map(self) -> TensorMap:
        batch, k_tiles, tiles, _ = self.shape
        width = self.words // self.box_rows
        strides = width * WORD, tiles * self.words * WORD, self.bytes // batch
        return TensorMap(U32, 0, (width, tiles * self.box_rows, k_tiles, batch), strides, (width, self.box_rows, 1, 1))


class ScaleTile(SideTile):
    """TMA moves no less than 16 bytes, so the scale of 128 rows is there four times."""

    def __init__(self, gemm: Gemm, config: Config, side: int, start: int) -> None:
        self.rows_per_word = max(1, gemm.block_rows[side] * WORD // GRANULE)
        self.block_rows = gemm.block_rows[side]
        super().__init__(gemm, config, BLOCK_SCALES[side], side, config.threadblock[side] // self.rows_per_word, start)

    def offsets(self, rows: np.ndarray) -> np.ndarray:
        """The byte in a stage of the scale of each of the tile's rows, or columns."""
        return rows // self.block_rows * self.block_rows // self.rows_per_word * WORD

    def in_memory(self, scales: np.ndarray) -> np.ndarray:
        """From (batch, m, n, block of k)."""
        assert self.tile.k == BLOCK
        batch, k_tiles, tiles, words = self.shape
        own = scales.take(0, axis=2 - self.side)[:, :: self.rows_per_word].mT
        return np.pad(own, [(0, 0), (0, 0), (0, tiles * words - own.shape[2])]).reshape(batch, k_tiles, tiles, words)


class ChunkTile(SideTile):
    """The scales that Blackwell's instructions apply, in CUTLASS's chunks of four for each of 128 rows."""

    def __init__(self, gemm: Gemm, config: Config, side: int, start: int) -> None:
        self.depth, self.abreast = CHUNK_SCALES * gemm.scale_depth, ceil_div(config.threadblock[side], CHUNK_ROWS)
        """The k that one chunk covers, and how many chunks of the tile have the same k."""
        words = config.threadblock.k // self.depth * self.abreast * CHUNK_BYTES // WORD
        super().__init__(gemm, config, BLOCK_SCALES[side], side, words, start)

    def offsets(self, rows: np.ndarray, k: int) -> np.ndarray:
        """The byte in a stage of the word that has each row's scale for this k."""
        chunk, quarter = np.divmod(rows // WARP_SIZE, CHUNK_ROWS // WARP_SIZE)
        return (k // self.depth * self.abreast + chunk) * CHUNK_BYTES + rows % WARP_SIZE * GRANULE + quarter * WORD

    def in_memory(self, scales: np.ndarray) -> np.ndarray:
        """From (batch, m, n, block of k). Past the edges lie zeros."""
        batch, k_tiles, tiles, _ = self.shape
        side = self.tile[self.side]
        chunks = self.tile.k // self.depth
        own = scales.take(0, axis=2 - self.side).view(np.uint8)
        own = np.pad(own, [(0, 0), (0, -own.shape[1] % side), (0, -own.shape[2] % (chunks * CHUNK_SCALES))])
        own = np.pad(own.reshape(batch, tiles, side, -1), [(0, 0), (0, 0), (0, -side % CHUNK_ROWS), (0, 0)])
        cut = own.reshape(batch, tiles, self.abreast, -1, WARP_SIZE, k_tiles, chunks, CHUNK_SCALES)
        return cut.transpose(0, 5, 1, 6, 2, 4, 3, 7)


class GroupTile(SideTile):
    """The scales of narrow weights, or their zeros. Every k-tile of a group loads them anew."""

    def __init__(self, gemm: Gemm, config: Config, name: str, group_size: int, start: int) -> None:
        self.period = group_size // config.threadblock.k
        super().__init__(gemm, config, name, 0, config.threadblock.m // gemm.a.format.per_register, start)

    def in_memory(self, vectors: np.ndarray) -> np.ndarray:
        """From (batch, m, n, group)."""
        return np.pad(vectors[:, :, 0].mT, [(0, 0), (0, 0), (0, -vectors.shape[1] % self.tile.m)])


class MetadataTile(SideTile):
    """As in CUTLASS, a thread's words for one slab are neighbours, so that it loads up to four at once."""

    def __init__(self, gemm: Gemm, config: Config, atom: Atom, start: int) -> None:
        assert atom.sparsity
        self.atom = atom
        self.steps = config.steps
        self.chunks = atom.shape.k // atom.sparsity.chunk
        self.holders = WARPGROUP_THREADS // atom.selectors
        words = config.threadblock.m // SLAB * self.holders * self.steps
        super().__init__(gemm, config, METADATA, 0, words, start)

    def offsets(self, slabs: np.ndarray, threads: np.ndarray) -> np.ndarray:
        """The byte in a stage of a thread's first word. Those that selector 0 passes over read their neighbours'."""
        each = 4 // self.atom.selectors
        return (slabs * self.holders + threads // 4 * each + threads % each) * self.steps * WORD

    def in_memory(self, metadata: np.ndarray) -> np.ndarray:
        """From (batch, m, chunk). Past A's edges lie zeros."""
        batch, k_tiles, tiles, _ = self.shape
        padded = np.zeros((batch, tiles * self.tile.m, k_tiles * self.steps * self.chunks), np.uint32)
        padded[:, : metadata.shape[1], : metadata.shape[2]] = metadata
        slabs = padded.reshape(batch, -1, SLAB, k_tiles, self.steps, self.chunks).transpose(0, 3, 1, 4, 2, 5)
        selected = np.arange(WARPGROUP_THREADS) % 4 < 4 // self.atom.selectors
        rows, chunks = self.atom.coordinates("e")[selected].transpose(2, 0, 1)
        shifts = 4 * np.arange(NIBBLES_PER_REGISTER, dtype=np.uint32)
        return (slabs[..., rows, chunks] << shifts).sum(axis=-1, dtype=np.uint32).mT.reshape(self.shape)


def side_tiles(gemm: Gemm, config: Config, atom: Atom, start: int) -> list[SideTile]:
    if atom.sparsity:
        return [MetadataTile(gemm, config, atom, start)]
    tiles: list[SideTile] = []
    if given := gemm.scenario.quantization:
        for name in given.vectors:
            tiles.append(GroupTile(gemm, config, name, given.group_size, tiles[-1].end if tiles else start))
    for side in range(2 if gemm.scale_depth else 0):
        tiles.append(
            (ChunkTile if gemm.scale_format else ScaleTile)(gemm, config, side, tiles[-1].end if tiles else start)
        )
    return tiles
