// Loads ZA from the buffer of the block at x0. Only x14 to x17 may change.
// It is a fault to call it while a lazy save is pending, or with a block of a later format.
    mrs     x16, TPIDR2_EL0
    cbnz    x16, 3f
    ldp     x16, x14, [x0]
    lsr     x15, x14, #16
    cbnz    x15, 3f
    cbz     x16, 2f
1:  cmp     w15, w14
    b.hs    2f
    ldr     za[w15, 0], [x16]
    addsvl  x16, x16, #1
    add     w15, w15, #1
    b       1b
2:  ret
3:  brk     #1
