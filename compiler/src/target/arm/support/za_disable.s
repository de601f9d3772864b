// Commits any lazy save, and turns ZA off.
    str     x30, [sp, #-16]!
    .cfi_def_cfa_offset 16
    .cfi_offset w30, -16
    bl      __matrix_cpu_features
    tbz     x16, #3, 1f
    bl      __arm_tpidr2_save
    msr     TPIDR2_EL0, xzr
    smstop  za
1:  ldr     x30, [sp], #16
    .cfi_def_cfa_offset 0
    .cfi_restore w30
    ret
