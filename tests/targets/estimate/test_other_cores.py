"""Short sequences whose cycles follow from Arm's manuals and from jnk0le's descriptions."""

from dataclasses import replace

import pytest

from firmwarekit.costs import chip_of, cost, per_pass, without_waits

# A cycle of its own, which nothing pairs with and which lets the fetch unit catch up.
APART = "strd r8, r9, [sp, #-8]"


@pytest.mark.parametrize(
    ("body", "setup", "on_m0", "on_m0_plus"),
    [
        ("adds r4, r5, r6; muls r4, r5; rev r4, r4", "", 3, 3),
        ("ldr r4, [r0]; ldrsb r5, [r1, r2]; str r4, [r0]", "", 6, 6),
        ("ldm r0!, {r4-r6}; push {r4, r5}; pop {r4, r5}", "", 10, 10),
        ("cmp r2, #1; beq 1f; 1:", "", 2, 2),
        ("b 1f; nop; 1:", "", 3, 2),
        ("bl 1f; nop; 1: mov lr, r4", "mov r4, lr", 5, 4),
    ],
)
def test_the_m0_has_a_stage_more_than_the_m0_plus(body, setup, on_m0, on_m0_plus):
    found = [cost(without_waits(core), body, setup) for core in ("cortex-m0", "cortex-m0plus")]
    assert [each.total for each in found] == [on_m0, on_m0_plus]


@pytest.mark.parametrize(("prefetch", "stalls"), [(False, 2 * 16), (True, 4)])
def test_the_m0_plus_loses_every_wait_state_that_prefetch_does_not_hide(prefetch, stalls):
    chip = chip_of("nucleo_g0b1re", prefetch=prefetch)
    found = per_pass(chip, ".rept 58; adds r4, #1; .endr", end="subs r7, #1; bne 9b")
    assert found.fetch_stalls == pytest.approx(stalls, abs=2)


@pytest.mark.parametrize(
    ("accelerated", "table", "measured"),
    [(True, "r1", {9}), (True, "r3", {11}), (False, "r1", {13, 15}), (False, "r3", {17})],
)
def test_a_lookup_loop_takes_what_verified_libs_measured_on_a_g0b1(accelerated, table, measured):
    lines = 4 if accelerated else 0
    chip = chip_of("nucleo_g0b1re", prefetch=accelerated, instruction_cache_lines=lines)
    lookup = f"ldrb r4, [r0]; adds r0, #1; eors r4, r2; ldrb r5, [{table}, r4]"
    end = "subs r7, #1; bne 9b"
    assert {per_pass(chip, lookup, end=end, offset=at).total for at in (2, 6)} == measured


@pytest.mark.parametrize(
    ("body", "on_m3", "on_m4"),
    [
        ("mul r4, r4, r5; mla r4, r4, r5, r6", 3, 2),
        ("smull r4, r5, r6, r7", 4, 1),
        ("ldr r4, [r0], #4; ldr r5, [r1], #4", 4, 3),
        ("ldr r4, [r0], #4; ldr r5, [r1]", 3, 3),
    ],
)
def test_the_m3_differs_from_the_m4_in_multiplies_and_updating_loads(body, on_m3, on_m4):
    found = [cost(without_waits(core), body) for core in ("cortex-m3", "cortex-m4")]
    assert [each.total for each in found] == [on_m3, on_m4]


@pytest.mark.parametrize(
    ("body", "cycles"),
    [
        ("ldr r4, [r0]; ldr r5, [r1]; str r5, [r0]", 3),
        ("ldr r4, [r0]; adds r4, #1", 3),
        ("ldr r4, [r0]; mla r4, r5, r6, r4", 2),
        ("ldr r4, [r0]; sxtab16 r4, r4, r5", 3),
        ("smlad r4, r5, r6, r4; smlad r4, r5, r6, r4; sxtab r4, r4, r5", 3),
        ("smlad r4, r5, r6, r4; adds r4, #1", 3),
        ("add r4, r4, r5, ror #8; add r4, r4, r5, ror #8", 3),
        ("bfi r4, r5, #4, #4; adds r4, #1", 2),
        ("muls r4, r5; adds r6, #1", 3),
        ("ldm r0, {r4-r6}; ldrd r4, r5, [r0]", 5),
        ("cmp r2, #1; beq 1f; 1:", 1),
        ("cmp r2, #0; beq 1f; nop; nop; 1:", 3),
        ("cmp r2, #0; add r4, r5; beq 1f; nop; 1:", 3),
        ("cmp r2, #0; ldm r0!, {r1, r4-r6}; beq 1f; nop; 1:", 6),
        ("cmp r2, #0; it ne; addne.w r4, r5, r6, ror #23; add r4, r5", 3),
        ("vmul.f32 s0, s1, s2; vadd.f32 s3, s0, s5", 3),
        ("vfma.f32 s0, s1, s2; vfma.f32 s0, s3, s4", 4),
    ],
)
def test_the_m33_has_results_of_one_stage_or_two_and_folds_branches(body, cycles):
    assert cost(without_waits("cortex-m33"), body, setup=APART).total == cycles


@pytest.mark.parametrize(
    ("body", "cycles"),
    [
        ("adds r4, #1; adds r5, #1", 1),
        ("eors r4, r5; eors r4, r6", 2),
        ("add r4, r5; eor r6, r4, r6, ror #22; ldr r5, [r0, r2]; nop", 2),
        ("add r2, r2; nop; ldr r4, [r0, r2]", 2),  # from the early ALU
        ("eors r2, r2; nop; ldr r4, [r0, r2]", 3),  # from the late one
        ("eor r4, r4, r5, ror #8; eor r6, r6, r5, ror #8", 2),
        ("eor r4, r4, #0x1b1b1b1b; eor r6, r6, r5, ror #8", 1),
        ("eor r4, r4, #0x1fc0; eor r6, r6, r5, ror #8", 2),
        ("sxtb16 r4, r5; smlad r6, r8, r9, r6", 1),
        ("smlad r6, r8, r9, r6; sxtb16 r4, r5", 2),
        ("smlad r4, r5, r6, r4; smlad r4, r5, r6, r4; smlad r4, r5, r6, r4", 3),
        ("mul r4, r5, r6; adds r4, #1", 3),
        ("mul r4, r5, r6; str r5, [r0]", 2),
        ("ldr r4, [r0]; adds r4, #1", 2),
        ("ldrb r4, [r0]; adds r4, #1", 3),
        ("ldr r4, [r0]; smlad r5, r4, r6, r5", 3),
        ("ldr r4, [r0]; eor r4, r4, r5, ror #8", 3),
        ("ldrb r4, [r0]; str r4, [r1]", 1),
        ("ldr r4, [r0]; ldr r5, [r1, #4]", 1),
        ("ldr r4, [r0]; ldr r5, [r1, #8]", 2),
        ("ldr r4, [r0], #4; ldr r5, [r0], #4", 2),
        ("ldr r4, [r0, #1]", 4),
        ("nop; ldm r0, {r4-r6}; nop", 4),
        ("cmp r2, #0; it ne; ldmne r0, {r1, r4-r6}", 3),
        ("vadd.f32 s0, s1, s2; vadd.f32 s3, s0, s5", 4),
        ("vldr s0, [r0]; vldr s1, [r0, #4]", 1),
        ("vfma.f32 s0, s1, s2; vldr s3, [r0]", 2),
        ("vfma.f32 s0, s1, s2; vfma.f32 s0, s3, s4", 4),
        ("vmla.f32 s0, s1, s2; vmul.f32 s5, s0, s4", 7),
    ],
)
def test_the_m7_issues_two_instructions_where_units_and_operands_allow(body, cycles):
    assert cost(without_waits("cortex-m7"), body, setup=APART, between=APART).total == cycles


def test_the_m7_branches_for_free_until_it_guesses_wrong():
    m7 = without_waits("cortex-m7")
    work = ".rept 9; add.w r4, #1; add.w r5, #1; .endr"
    assert per_pass(m7, work).total == 10
    late, early = (
        per_pass(m7, f"mov.w r6, #4; nop.w; 1: {inner}; bne.w 1b").total
        for inner in (f"{work}; subs.w r6, #1", f"subs.w r6, #1; {work}")
    )
    assert (late, early) == (4 * 10 + 2 + 8, 4 * 10 + 2 + 6)


def test_bytes_clog_the_store_buffer_of_the_m7():
    m7 = without_waits("cortex-m7")
    words, bytes_ = (per_pass(m7, f".rept 20; {op} r4, [r0]; .endr") for op in ("str", "strb"))
    assert (words.total, bytes_.total) == (pytest.approx(20, abs=1), 40)


@pytest.mark.parametrize(
    ("board", "from_flash", "from_ram"),
    [
        ("nucleo_h743zi", 2 * (4 + 8), 2 * 8),
        ("nucleo_h7a3zi_q", 6 + 5, 5),  # for the first of a line's two words
        ("nucleo_u575zi_q", 4 + 1, 0),
        ("nrf52840dk", 2, 0),
    ],
)
def test_a_miss_waits_for_the_bus_and_the_flash(board, from_flash, from_ram):
    divide = "movs r5, #1; udiv r4, r3, r5"  # while which the fetches end
    found = [cost(chip_of(board), f"{divide}; ldr r4, [{base}]") for base in ("r3", "r0")]
    assert [each.data_stalls for each in found] == [from_flash, from_ram]


@pytest.mark.parametrize(
    ("board", "lines", "misses"),
    [("nrf5340dk", 2, 0), ("nrf5340dk", 3, 3), ("nucleo_u575zi_q", 2, 2)],
)
def test_lines_of_one_set_evict_each_other(board, lines, misses):
    body = "; ".join(f"add r4, r3, #{8192 * line}; ldr r4, [r4, #2048]" for line in range(lines))
    assert per_pass(chip_of(board), body).data_stalls == misses * 5


@pytest.mark.parametrize(("first", "second"), [(0, 16), (16, 0)])
def test_the_h7a3_goes_on_once_the_word_that_missed_is_there(first, second):
    chip = chip_of("nucleo_h7a3zi_q")
    load = f"movs r5, #1; udiv r4, r3, r5; ldr r4, [r3, #{first}]"  # once the fetches have ended
    same, other = (cost(chip, f"{load}; ldr r5, [r3, #{at}]") for at in (first, second))
    assert (same.data_stalls, other.data_stalls) == (6 + 5, 6 + 5 + 6)


def test_a_preload_hides_a_miss_only_where_the_core_is_known_to_gain():
    body = "pld [r3]; .rept 30; mul r5, r6, r6; .endr; ldr r4, [r3]"
    chip = chip_of("nucleo_h743zi")
    assert cost(chip, body).data_stalls == cost(chip, "ldr r4, [r3]").data_stalls > 0
    rules = replace(chip.model.rules, ignores_preloads=False)
    assert cost(replace(chip, model=replace(chip.model, rules=rules)), body).data_stalls == 0
