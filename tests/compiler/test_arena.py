"""The arena planner, on seeded random lifetimes."""

from itertools import combinations, pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from microtick.compiler.backend.arena import Block, plan
from microtick.compiler.builder import Overlap

overlaps = st.builds(Overlap, st.integers(0, 300), st.sampled_from([1, 1, 3, 8, 40]))


@st.composite
def block_lists(draw):
    blocks = []
    for first in sorted(draw(st.lists(st.integers(-1, 10), max_size=25))):
        dying = [b for b in blocks if b.first_layer < first == b.last_layer]
        blocks.append(
            Block(
                draw(st.integers(1, 500)),
                first,
                first + draw(st.sampled_from([0, 1, 1, 1, 2, 5])),
                draw(st.sampled_from([4, 8])),
                draw(st.sampled_from([0, 0, 3, 15])),
                {block: draw(overlaps) for block in dying if draw(st.booleans())},
            )
        )
    return blocks


def chain(sizes, lead):
    blocks = []
    for layer, size in enumerate(sizes):
        trailed = {blocks[-1]: Overlap(lead)} if blocks and lead is not None else {}
        blocks.append(Block(size, layer - 1, layer, may_overlap=trailed))
    return blocks


@given(block_lists())
@settings(derandomize=True, max_examples=300, deadline=None, database=None)
def test_live_blocks_share_memory_only_as_their_kernel_allows(blocks):
    layout = plan(blocks)
    for block in blocks:
        offset = layout.offsets[block]
        assert offset >= 0
        assert offset % block.alignment == 0
        assert offset + block.nbytes + block.overread_bytes <= layout.nbytes
    for older, newer in combinations(blocks, 2):
        lead = layout.offsets[older] - layout.offsets[newer]
        if older.last_layer >= newer.first_layer and -older.nbytes < lead < newer.nbytes:
            allowed = newer.may_overlap[older]
            assert lead >= allowed.lead_bytes
            assert lead % allowed.step_bytes == 0


@given(st.lists(st.integers(1, 250).map(lambda words: 4 * words), min_size=2, max_size=30))
@settings(derandomize=True, deadline=None, database=None)
def test_a_chain_takes_no_more_than_its_largest_pair(sizes):
    assert plan(chain(sizes, None)).nbytes == max(map(sum, pairwise(sizes)))


def test_a_chain_that_trails_takes_one_tensor_and_the_leads():
    assert plan(chain([1000] * 4, lead=40)).nbytes == 1000 + 3 * 40


def test_a_long_chain_jumps_back_up_instead_of_drifting_on():
    assert plan(chain([1000] * 500, lead=40)).nbytes <= 2000
