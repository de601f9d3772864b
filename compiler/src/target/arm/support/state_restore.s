// Brings back what __arm_sme_save put in the buffer at x0. Only x16 and x17 may change.
    ldr     x16, [x0]
    cbz     x16, 3f
    stp     x14, x15, [sp, #-32]!
    .cfi_def_cfa_offset 32
    stp     x0, x30, [sp, #16]
    .cfi_offset w30, -8
    smstart za
    mrs     x16, TPIDR2_EL0
    cbnz    x16, 1f
    add     x0, x0, #16
    bl      __arm_tpidr2_restore
1:  msr     TPIDR2_EL0, xzr
    ldp     x0, x30, [sp, #16]
    ldp     x14, x15, [sp], #32
    .cfi_def_cfa_offset 0
    .cfi_restore w30
    ldr     x16, [x0]
    tbz     x16, #2, 3f
    add     x16, x0, #32
    .inst   0xe11f8200 // ldr zt0, [x16], which the assembler takes only with SME2
3:  ret
