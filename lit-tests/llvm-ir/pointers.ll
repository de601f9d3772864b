; RUN: python3 -m versus_cpu %s

@squares = private constant [2 x [4 x i16]] [[4 x i16] [i16 0, i16 1, i16 4, i16 9], [4 x i16] [i16 16, i16 25, i16 36, i16 -49]]
@records = private constant [2 x { i8, i32 }] [{ i8, i32 } { i8 -3, i32 70000 }, { i8, i32 } { i8 4, i32 -9 }]
@letters = private constant [4 x i8] c"a\FF\00z"

define i32 @case.tables(i32 %x, i32 %y) {
  %i = and i32 %x, 7
  %at = getelementptr i16, ptr @squares, i32 %i
  %square = load i16, ptr %at
  %j = and i32 %y, 1
  %field = getelementptr [2 x { i8, i32 }], ptr @records, i32 0, i32 %j, i32 1
  %number = load i32, ptr %field
  %k = and i32 %y, 3
  %place = getelementptr i8, ptr @letters, i32 %k
  %letter = load i8, ptr %place
  %a = sext i16 %square to i32
  %b = zext i8 %letter to i32
  %ab = mul i32 %a, %b
  %r = add i32 %ab, %number
  ret i32 %r
}

; Words are written, one byte is changed, and an unaligned word is read.
define i32 @case.bytes_of_words(i32 %x, i32 %y) {
  %words = alloca [3 x i32]
  store [3 x i32] [i32 305419896, i32 -2, i32 77], ptr %words
  %i = urem i32 %x, 12
  %byte = getelementptr i8, ptr %words, i32 %i
  %low = trunc i32 %y to i8
  store i8 %low, ptr %byte
  %j = and i32 %y, 7
  %at = getelementptr i8, ptr %words, i32 %j
  %r = load i32, ptr %at, align 1
  ret i32 %r
}

define i64 @case.wide_access(i64 %x, i64 %y) {
  %halves = alloca [8 x i16], align 8
  store <2 x i64> <i64 1234605616436508552, i64 -81985529216486896>, ptr %halves, align 8
  %i = and i64 %y, 3
  %at = getelementptr i16, ptr %halves, i64 %i
  %odd = trunc i64 %x to i48
  store i48 %odd, ptr %at, align 2
  %end = getelementptr i16, ptr %halves, i64 4
  %negative = sub i64 0, %i
  %back = getelementptr i16, ptr %end, i64 %negative
  %r = load i64, ptr %back, align 2
  ret i64 %r
}

; A pointer walks one of two arrays until it meets another pointer.
define i32 @case.walking_pointer(i32 %x, i32 %y) {
entry:
  %ints = alloca [4 x i32]
  %floats = alloca [4 x float]
  store <4 x i32> <i32 3, i32 5, i32 7, i32 11>, ptr %ints, align 4
  store <4 x float> <float 1.0, float 2.0, float 3.0, float 4.0>, ptr %floats, align 4
  %which = trunc i32 %x to i1
  %start = select i1 %which, ptr %ints, ptr %floats
  %count = and i32 %y, 3
  %last = getelementptr i32, ptr %start, i32 %count
  br label %loop
loop:
  %at = phi ptr [ %start, %entry ], [ %next, %loop ]
  %old = load i32, ptr %at
  %new = add i32 %old, %y
  store i32 %new, ptr %at
  %next = getelementptr i8, ptr %at, i64 4
  %again = icmp ule ptr %next, %last
  br i1 %again, label %loop, label %done
done:
  %a = load <4 x i32>, ptr %ints, align 4
  %b = load <4 x i32>, ptr %floats, align 4
  %both = sub <4 x i32> %a, %b
  %r = call i32 @llvm.vector.reduce.xor(<4 x i32> %both)
  ret i32 %r
}

define i32 @case.null(i32 %x, i32 %y) {
entry:
  %is.less = icmp slt i32 %x, %y
  br i1 %is.less, label %some, label %joined
some:
  br label %joined
joined:
  %maybe = phi ptr [ null, %entry ], [ @records, %some ]
  %is.null = icmp eq ptr %maybe, null
  br i1 %is.null, label %none, label %read
read:
  %byte = load i8, ptr %maybe
  %r = sext i8 %byte to i32
  ret i32 %r
none:
  ret i32 99
}

define i64 @case.transfers(i64 %x, i64 %y) {
  %array = alloca [12 x i16], align 8
  %filler = trunc i64 %x to i8
  call void @llvm.memset(ptr align 8 %array, i8 %filler, i64 24, i1 false)
  %count = and i64 %y, 7
  %bytes = shl i64 %count, 1
  call void @llvm.memcpy(ptr align 2 %array, ptr align 2 @squares, i64 %bytes, i1 false)
  %i = and i64 %x, 3
  %from = getelementptr i16, ptr %array, i64 %i
  %to = getelementptr i16, ptr %array, i64 2
  call void @llvm.memmove(ptr align 2 %to, ptr align 2 %from, i64 10, i1 false)
  %all = load <3 x i64>, ptr %array, align 8
  %weighted = mul <3 x i64> %all, <i64 1, i64 3, i64 5>
  %r = call i64 @llvm.vector.reduce.add(<3 x i64> %weighted)
  ret i64 %r
}
