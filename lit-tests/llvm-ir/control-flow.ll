; RUN: python3 -m versus_cpu %s

; An inner loop whose bound is the outer counter, left by a break that skips to the outer latch.
define i32 @case.nested_loops(i32 %x, i32 %y) {
entry:
  %rows = and i32 %x, 7
  br label %outer
outer:
  %i = phi i32 [ 0, %entry ], [ %i.next, %latch ]
  %sum = phi i32 [ %y, %entry ], [ %sum.latch, %latch ]
  %more = icmp ult i32 %i, %rows
  br i1 %more, label %inner, label %done
inner:
  %j = phi i32 [ 0, %outer ], [ %j.next, %step ]
  %part = phi i32 [ %sum, %outer ], [ %added, %step ]
  %low = and i32 %part, 15
  %breaks = icmp eq i32 %low, 5
  br i1 %breaks, label %latch, label %step
step:
  %scaled = mul i32 %part, 3
  %added = add i32 %scaled, %j
  %j.next = add i32 %j, 1
  %again = icmp ule i32 %j.next, %i
  br i1 %again, label %inner, label %latch
latch:
  %sum.latch = phi i32 [ %j, %inner ], [ %added, %step ]
  %i.next = add i32 %i, 1
  br label %outer
done:
  ret i32 %sum
}

; Phis read their inputs all at once.
define i32 @case.swapping_phis(i32 %x, i32 %y) {
entry:
  br label %loop
loop:
  %a = phi i32 [ %x, %entry ], [ %b, %loop ]
  %b = phi i32 [ %y, %entry ], [ %a, %loop ]
  %n = phi i32 [ %x, %entry ], [ %n.next, %loop ]
  %n.next = lshr i32 %n, 3
  %again = icmp ne i32 %n.next, 0
  br i1 %again, label %loop, label %done
done:
  %r = sub i32 %a, %b
  ret i32 %r
}

define i32 @case.early_returns(i32 %x, i32 %y) {
entry:
  %same = icmp eq i32 %x, %y
  br i1 %same, label %early, label %search
early:
  ret i32 -5
search:
  %bit = phi i32 [ 0, %entry ], [ %bit.next, %missed ]
  %differ = xor i32 %x, %y
  %shifted = lshr i32 %differ, %bit
  %found = trunc i32 %shifted to i1
  br i1 %found, label %hit, label %missed
hit:
  ret i32 %bit
missed:
  %bit.next = add i32 %bit, 1
  %past = icmp eq i32 %bit.next, 32
  br i1 %past, label %never, label %search
never:
  unreachable
}

define i64 @case.wide_switch(i64 %x, i64 %y) {
entry:
  switch i64 %x, label %other [
    i64 -1, label %first
    i64 9223372036854775807, label %second
    i64 2, label %second
    i64 4294967299, label %first
  ]
first:
  br label %second
second:
  %r = phi i64 [ 10, %first ], [ 20, %entry ], [ 20, %entry ]
  ret i64 %r
other:
  ret i64 %y
dead:
  br label %other
}

define internal { i32, i1 } @halve(i32 %n) noinline optnone {
  %half = lshr i32 %n, 1
  %odd = trunc i32 %n to i1
  %first = insertvalue { i32, i1 } poison, i32 %half, 0
  %both = insertvalue { i32, i1 } %first, i1 %odd, 1
  ret { i32, i1 } %both
}

define internal void @tally(ptr %count, i1 %when) noinline {
  br i1 %when, label %add, label %done
add:
  %old = load i32, ptr %count
  %new = add i32 %old, 1
  store i32 %new, ptr %count
  br label %done
done:
  ret void
}

define i32 @case.helpers(i32 %x, i32 %y) {
entry:
  %count = alloca i32
  store i32 %y, ptr %count
  %start = call { i32, i1 } @halve(i32 %x) noinline
  br label %loop
loop:
  %state = phi { i32, i1 } [ %start, %entry ], [ %next, %loop ]
  %rest = extractvalue { i32, i1 } %state, 0
  %odd = extractvalue { i32, i1 } %state, 1
  call void @tally(ptr %count, i1 %odd)
  %next = call { i32, i1 } @halve(i32 %rest)
  %again = icmp ne i32 %rest, 0
  br i1 %again, label %loop, label %done
done:
  %r = load i32, ptr %count
  ret i32 %r
}

define i64 @case.vectors(i64 %x, i64 %y) {
  %a = bitcast i64 %x to <8 x i8>
  %b = bitcast i64 %y to <8 x i8>
  %less = icmp slt <8 x i8> %a, %b
  %least = select <8 x i1> %less, <8 x i8> %a, <8 x i8> %b
  %mixed = shufflevector <8 x i8> %least, <8 x i8> %a, <8 x i32> <i32 7, i32 8, i32 5, i32 10, i32 3, i32 3, i32 1, i32 15>
  %place = and i64 %y, 7
  %picked = extractelement <8 x i8> %a, i64 %place
  %mask = bitcast <8 x i1> %less to i8
  %total = call i8 @llvm.vector.reduce.add(<8 x i8> %mixed)
  %first = insertelement <8 x i8> %mixed, i8 %mask, i64 %place
  %second = insertelement <8 x i8> %first, i8 %picked, i32 2
  %third = insertelement <8 x i8> %second, i8 %total, i32 4
  %sum = add <8 x i8> %third, <i8 1, i8 2, i8 3, i8 4, i8 5, i8 6, i8 7, i8 -8>
  %r = bitcast <8 x i8> %sum to i64
  ret i64 %r
}
