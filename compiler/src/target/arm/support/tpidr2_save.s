// Stores dormant ZA where the block at TPIDR2_EL0 asks, if the core has SME. Only x14 to x17 may change.
// The block is a pointer to the buffer, a 16-bit count of slices, and six bytes that must be zero.
    str     x30, [sp, #-16]!
    .cfi_def_cfa_offset 16
    .cfi_offset w30, -16
    bl      __matrix_cpu_features
    ldr     x30, [sp], #16
    .cfi_def_cfa_offset 0
    .cfi_restore w30
    tbz     x16, #3, 2f
    mrs     x16, TPIDR2_EL0
    cbz     x16, 2f
    ldp     x16, x14, [x16]
    lsr     x15, x14, #16
    cbnz    x15, 3f
    cbz     x16, 2f
1:  cmp     w15, w14
    b.hs    2f
    str     za[w15, 0], [x16]
    addsvl  x16, x16, #1
    add     w15, w15, #1
    b       1b
2:  ret
3:  brk     #1
