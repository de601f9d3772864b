// Returns the bytes that __arm_sme_save needs. Only x16 and x17 may change.
// Its buffer holds a flag at 0, a lazy save's block at 16, ZT0 at 32 and ZA at 96. With ZA off or dormant it is the flag alone.
    str     x30, [sp, #-16]!
    .cfi_def_cfa_offset 16
    .cfi_offset w30, -16
    bl      __matrix_cpu_features
    ldr     x30, [sp], #16
    .cfi_def_cfa_offset 0
    .cfi_restore w30
    mov     x0, #16
    tbz     x16, #3, 1f
    mrs     x16, SVCR
    tbz     x16, #1, 1f
    mrs     x16, TPIDR2_EL0
    cbnz    x16, 1f
    rdsvl   x16, #1
    mul     x0, x16, x16
    add     x0, x0, #96
1:  ret
