// If ZA is live, stores ZT0 and sets up a lazy save of ZA in the buffer at x0. Only x16 and x17 may change.
    str     xzr, [x0]
    str     x30, [sp, #-16]!
    .cfi_def_cfa_offset 16
    .cfi_offset w30, -16
    bl      __matrix_cpu_features
    ldr     x30, [sp], #16
    .cfi_def_cfa_offset 0
    .cfi_restore w30
    tbz     x16, #3, 2f
    mrs     x17, SVCR
    tbz     x17, #1, 2f
    mrs     x17, TPIDR2_EL0
    cbnz    x17, 2f
    str     x16, [x0]
    tbz     x16, #2, 1f
    add     x16, x0, #32
    .inst   0xe13f8200 // str zt0, [x16], which the assembler takes only with SME2
1:  add     x16, x0, #96
    rdsvl   x17, #1
    stp     x16, x17, [x0, #16]
    add     x16, x0, #16
    msr     TPIDR2_EL0, x16
2:  ret
