// Sets bit 2 of x16 if the core has SME2, and bit 3 if it has SME. Nothing else changes.
// Darwin tells that only through a library call, which a constructor makes. Until then, SME is taken to be there.
    adrp    x16, l_matrix_known_features@PAGE
    ldrb    w16, [x16, l_matrix_known_features@PAGEOFF]
    ret
    .cfi_endproc
l_matrix_ask_for_features:
    .cfi_startproc
    hint    #34
    stp     x29, x30, [sp, #-48]!
    .cfi_def_cfa_offset 48
    .cfi_offset w29, -48
    .cfi_offset w30, -40
    mov     x29, sp
    str     xzr, [sp, #16]
    adrp    x0, l_matrix_sme@PAGE
    add     x0, x0, l_matrix_sme@PAGEOFF
    add     x1, sp, #16
    mov     x2, #4
    str     x2, [sp, #24]
    add     x2, sp, #24
    mov     x3, #0
    mov     x4, #0
    bl      sysctlbyname
    adrp    x0, l_matrix_sme2@PAGE
    add     x0, x0, l_matrix_sme2@PAGEOFF
    add     x1, sp, #20
    mov     x2, #4
    str     x2, [sp, #24]
    add     x2, sp, #24
    mov     x3, #0
    mov     x4, #0
    bl      sysctlbyname
    ldp     w0, w1, [sp, #16]
    lsl     w0, w0, #3
    orr     w0, w0, w1, lsl #2
    adrp    x1, l_matrix_known_features@PAGE
    strb    w0, [x1, l_matrix_known_features@PAGEOFF]
    ldp     x29, x30, [sp], #48
    .cfi_def_cfa_offset 0
    .cfi_restore w29
    .cfi_restore w30
    ret
    .pushsection __DATA,__mod_init_func,mod_init_funcs
    .p2align 3
    .quad   l_matrix_ask_for_features
    .section __DATA,__data
l_matrix_known_features:
    .byte   12
l_matrix_sme:
    .asciz  "hw.optional.arm.FEAT_SME"
l_matrix_sme2:
    .asciz  "hw.optional.arm.FEAT_SME2"
    .popsection
