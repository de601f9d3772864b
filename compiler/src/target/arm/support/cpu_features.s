// Sets bit 1 of x16 if the core has SVE, bit 2 if it has SME2, and bit 3 if it has SME. Only the flags change besides.
// The kernel emulates reads of these registers, which is slow, so the answer is kept, with bit 0 set.
    .local  __matrix_known_features
    .comm   __matrix_known_features, 1, 1
    adrp    x16, __matrix_known_features
    ldrb    w16, [x16, :lo12:__matrix_known_features]
    cbnz    w16, 1f
    str     x0, [sp, #-16]!
    .cfi_def_cfa_offset 16
    mrs     x0, ID_AA64PFR0_EL1
    tst     x0, #0xf00000000
    cset    w16, ne
    mrs     x0, ID_AA64PFR1_EL1
    ubfx    x0, x0, #24, #4
    cbz     x0, 2f
    orr     w16, w16, #4
    cmp     x0, #1
    cset    w0, hi
    orr     w16, w16, w0, lsl #1
2:  lsl     w16, w16, #1
    orr     w16, w16, #1
    adrp    x0, __matrix_known_features
    strb    w16, [x0, :lo12:__matrix_known_features]
    ldr     x0, [sp], #16
    .cfi_def_cfa_offset 0
1:  ret
