// Returns TPIDR2_EL0 in x1, and in x0 streaming mode as bit 0 and ZA as bit 1.
// The top two bits say that SME and TPIDR2_EL0 are there. Without them both results are 0.
    str     x30, [sp, #-16]!
    .cfi_def_cfa_offset 16
    .cfi_offset w30, -16
    bl      __matrix_cpu_features
    ldr     x30, [sp], #16
    .cfi_def_cfa_offset 0
    .cfi_restore w30
    mov     x0, #0
    mov     x1, #0
    tbz     x16, #3, 1f
    mrs     x0, SVCR
    and     x0, x0, #3
    orr     x0, x0, #0xc000000000000000
    mrs     x1, TPIDR2_EL0
1:  ret
