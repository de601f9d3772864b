// Returns the vector length in doublewords, or 0 where there are no scalable vectors. Only x16 and x17 may change.
    str     x30, [sp, #-16]!
    .cfi_def_cfa_offset 16
    .cfi_offset w30, -16
    bl      __matrix_cpu_features
    ldr     x30, [sp], #16
    .cfi_def_cfa_offset 0
    .cfi_restore w30
    mov     x0, #0
    tbnz    x16, #1, 1f
    tbz     x16, #3, 2f
    mrs     x16, SVCR
    tbz     x16, #0, 2f
1:  cntd    x0
2:  ret
