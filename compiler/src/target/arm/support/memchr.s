// Finds the low byte of w1 among the x2 bytes at x0 without vector registers, so in either mode.
1:  cbz     x2, 2f
    ldrb    w3, [x0]
    cmp     w3, w1, uxtb
    b.eq    3f
    add     x0, x0, #1
    sub     x2, x2, #1
    b       1b
2:  mov     x0, #0
3:  ret
