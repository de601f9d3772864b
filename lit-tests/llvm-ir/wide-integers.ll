; LLVM copies a struct as one integer, and takes its fields out with shifts.
; RUN: python3 %S/Inputs/versus_cpu.py %s

define internal i192 @joined(i64 %x, i64 %y) {
  %low = zext i64 %x to i192
  %signed = sext i64 %y to i192
  %high = shl i192 %signed, 72
  %both = or i192 %low, %high
  %mixed = xor i192 %both, u0x123456789abcdef00fedcba9876543211122334455667788
  ret i192 %mixed
}

define i64 @case.across.limbs(i64 %x, i64 %y) {
  %all = call i192 @joined(i64 %x, i64 %y)
  %down = lshr i192 %all, 45
  %r = trunc i192 %down to i64
  ret i64 %r
}

define i64 @case.signs(i64 %x, i64 %y) {
  %all = call i192 @joined(i64 %x, i64 %y)
  %odd = trunc i192 %all to i136
  %down = ashr i136 %odd, 99
  %r = trunc i136 %down to i64
  ret i64 %r
}

define i64 @case.vector(i64 %x, i64 %y) {
  %all = call i192 @joined(i64 %x, i64 %y)
  %floats = bitcast i192 %all to <3 x double>
  %turned = shufflevector <3 x double> %floats, <3 x double> poison, <2 x i32> <i32 2, i32 1>
  %pair = bitcast <2 x double> %turned to i128
  %is_odd = trunc i64 %x to i1
  %chosen = select i1 %is_odd, i128 %pair, i128 -2
  %down = lshr i128 %chosen, 32
  %r = trunc i128 %down to i64
  ret i64 %r
}

define i64 @case.memory(i64 %x, i64 %y) {
  %all = call i192 @joined(i64 %x, i64 %y)
  %records = alloca [8 x i64]
  %second = getelementptr i64, ptr %records, i32 3
  store volatile i192 %all, ptr %second, align 8
  %field = getelementptr i8, ptr %records, i32 30
  %part = load volatile i80, ptr %field, align 2
  %down = lshr i80 %part, 16
  %r = trunc i80 %down to i64
  ret i64 %r
}

define i1 @case.equal(i64 %x, i64 %y) {
  %one = call i192 @joined(i64 %x, i64 %y)
  %other = call i192 @joined(i64 %x, i64 %x)
  %r = icmp eq i192 %one, %other
  ret i1 %r
}
