// Stores dormant ZA where the block at TPIDR2_EL0 asks. Only x14 to x17 may change.
// The block is a pointer to the buffer, a 16-bit count of slices, and six bytes that must be zero.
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
